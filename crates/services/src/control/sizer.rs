//! Solves for any load in about a millisecond, with no simulation.

use tailfit_core::control::{Observation, PodState, ServiceState};
use tailfit_core::{Allocation, Cores, Millis, Objective, Pods, Rps, Service, ServiceLoad};

use super::usage::{is_bursting, usable_cpu};

use crate::System;
use crate::check::CheckError;
use crate::model::Model;
use crate::plan::{CalibrationPoint, Planner};
use crate::solver::{Constraint, Demand, demands, solve_for};
use tailfit_core::progress::Progress;

const MOST_LEVELS: f64 = 3.0;
/// A range of loads that is narrower than this factor is calibrated at its peak only.
const NARROW_RANGE: f64 = 1.2;
/// Loads under the peak divided by this are not calibrated.
const WIDEST_RANGE: f64 = 16.0;
/// If pods that we cannot change use up the headroom, this share of it is still allowed. Otherwise every
/// other service would get its maximum CPU.
const LEAST_HEADROOM: f64 = 0.25;
/// A pod that bursts is assumed to be able to use this many times its current use, if its limit allows.
const BURST_FACTOR: f64 = 2.0;
/// The solver does not end exactly on its target.
const TOLERANCE: f64 = 1.005;
/// The solver divides by loads.
const LEAST_RATE: Rps = Rps(1e-3);

/// The latency models and their calibration, which give the solver's target at any load.
#[derive(Clone)]
pub struct Sizer<'a> {
    /// The application and its limits.
    pub system: &'a System,
    /// What must be met.
    pub objectives: Vec<Objective>,
    /// One for each objective.
    pub models: Vec<Model>,
    /// Loads in ascending order, each with a calibration point for each objective.
    pub calibration_points: Vec<(Rps, Vec<CalibrationPoint>)>,
}

fn floored(demands: &[Option<Demand>]) -> Vec<Option<Demand>> {
    let floored = |it: Demand| Demand { rate: it.rate.max(LEAST_RATE), ..it };
    demands.iter().map(|it| it.map(floored)).collect()
}

/// The lightest and the heaviest load that are worth calibrating.
fn calibration_range([low, high]: [Rps; 2]) -> [Rps; 2] {
    [if high / low < NARROW_RANGE { high } else { low.max(high / WIDEST_RANGE) }, high]
}

impl<'a> Sizer<'a> {
    /// The load at which to train the models for a range of loads.
    pub fn training_rate(rates: [Rps; 2]) -> Rps {
        let [low, high] = calibration_range(rates);
        Rps((low.0 * high.0).sqrt())
    }

    /// Calibrates the models on the twin, at a few loads from the first of `rates` to the second.
    pub fn new(
        system: &'a System,
        objectives: &[Objective],
        mut models: Vec<Model>,
        rates: [Rps; 2],
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Self, CheckError> {
        let [low, high] = calibration_range(rates);
        let steps = (high / low).log2().ceil().min(MOST_LEVELS - 1.0);
        let mut calibration_points = Vec::new();
        for step in 0..=steps as u32 {
            let rate = low * (high / low).powf(f64::from(step) / steps.max(1.0));
            let planner = Planner::new(system, rate, objectives, seed, progress)?;
            calibration_points.push((rate, planner.calibrate(&mut models)));
        }
        Ok(Self { system, objectives: objectives.to_vec(), models, calibration_points })
    }

    /// Interpolates between the calibrated loads. Outside their range, it is the nearest point.
    pub(super) fn calibration_at(&self, objective: usize, rate: Rps) -> CalibrationPoint {
        let above = self.calibration_points.partition_point(|(level, _)| *level < rate);
        let (low, from) = &self.calibration_points[above.saturating_sub(1)];
        match self.calibration_points.get(above).filter(|_| above > 0) {
            Some((high, to)) => {
                from[objective].towards(&to[objective], (rate / *low).ln() / (*high / *low).ln())
            }
            None => from[objective],
        }
    }

    /// The same as [`Sizer::size`], with every service at `rate` and within the system's limits.
    pub fn size_for_rate(&mut self, rate: Rps, tightness: &[f64]) -> Allocation {
        self.size_for_peak([rate; 2], tightness)
    }

    /// The same for a load that reaches `peak` for a moment, and that pods may meet by bursting.
    pub fn size_for_peak(&mut self, [mean, peak]: [Rps; 2], tightness: &[f64]) -> Allocation {
        let mut demands = demands(self.system, peak);
        demands.iter_mut().flatten().for_each(|it| it.mean = mean);
        self.size(&demands, peak, tightness)
    }

    /// The cheapest pods for `demands` at a front-door `rate`. Each objective's headroom is divided
    /// by `e` to its `tightness`.
    pub fn size(&mut self, demands: &[Option<Demand>], rate: Rps, tightness: &[f64]) -> Allocation {
        let demands = floored(demands);
        let latencies = self.latency_targets(&demands, rate, tightness);
        let mut constraints = Constraint::each(&mut self.models, latencies.into_iter());
        let loosest = self.objectives.iter().map(|it| it.limit).fold(Millis::ZERO, Millis::max);
        solve_for(self.system, &demands, &mut constraints, loosest / 2.0)
    }

    /// Whether `pods` meet the targets that [`Sizer::size`] solves for.
    pub(super) fn is_enough(
        &mut self,
        demands: &[Option<Demand>],
        rate: Rps,
        tightness: &[f64],
        pods: &Allocation,
    ) -> bool {
        let demands = floored(demands);
        let targets = self.latency_targets(&demands, rate, tightness);
        let mut each = self.predict(&demands, pods).into_iter().zip(targets);
        each.all(|(predicted, target)| predicted <= target * TOLERANCE)
    }

    fn latency_targets(
        &mut self,
        demands: &[Option<Demand>],
        rate: Rps,
        tightness: &[f64],
    ) -> Vec<Millis> {
        let ample = |(id, demand): (usize, &Option<Demand>)| {
            let Demand { rate, limits, .. } = (*demand)?;
            Some(self.system.ample_pods(id, rate, limits))
        };
        let ample = Allocation(demands.iter().enumerate().map(ample).collect());
        let least = self.predict(demands, &ample);
        let target = |(index, least): (usize, Millis)| {
            let calibration = self.calibration_at(index, rate);
            let headroom = calibration.headroom / tightness.get(index).map_or(1.0, |it| it.exp());
            (calibration.least_predicted + headroom).max(least + headroom * LEAST_HEADROOM)
        };
        least.into_iter().enumerate().map(target).collect()
    }

    /// The ready pods of each service, all sized at the CPU that the smallest of them can really use. A pod
    /// that bursts past its request is faster than its request suggests, and that is no error of the model.
    pub fn usable_pods(&self, observation: &Observation) -> Allocation {
        let pods = |(service, state): (&Service, &Option<ServiceState>)| {
            let state = state.as_ref()?;
            let (now, most) = (observation.time, service.usable_cores());
            let shown = |pod: &PodState| {
                pod.used.fresh(now).filter(|_| is_bursting(pod, now)).map(|it| *it * BURST_FACTOR)
            };
            let usable = state.ready().map(|pod| usable_cpu(pod, most.or_else(|| shown(pod))));
            let cpu = usable.reduce(Cores::min).unwrap_or(state.template.request);
            // The models of such a service know its limit, and take its request.
            let cpu = if service.burstable.is_some() { state.least_request() } else { cpu };
            Some(Pods::guaranteed(state.ready().count().max(1) as u32, cpu))
        };
        Allocation(self.system.app.services.iter().zip(&observation.services).map(pods).collect())
    }

    /// For each objective, the latency that should be measured with `pods` at a front-door `rate`.
    pub fn expect(&mut self, rate: Rps, pods: &Allocation) -> Vec<Millis> {
        let predicted = self.predict(&demands(self.system, rate.max(LEAST_RATE)), pods);
        let measured = |(index, predicted): (usize, Millis)| {
            let CalibrationPoint { least_predicted, least_measured, slope, .. } =
                self.calibration_at(index, rate);
            least_measured + (predicted - least_predicted).max(Millis::ZERO) * slope
        };
        predicted.into_iter().enumerate().map(measured).collect()
    }

    /// Each model's estimate.
    pub(super) fn predict(&mut self, demands: &[Option<Demand>], pods: &Allocation) -> Vec<Millis> {
        let load = |(id, (demand, pods)): (usize, (&Option<Demand>, &Option<Pods>))| {
            let rps = self.system.calls(id, demand.as_ref()?.rate);
            pods.map(|pods| ServiceLoad::new(rps, pods))
        };
        let loads: Vec<_> = demands.iter().zip(&pods.0).enumerate().map(load).collect();
        self.models.iter_mut().map(|model| model.predict(&loads)).collect()
    }
}
