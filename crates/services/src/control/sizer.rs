//! Solves for any load in about a millisecond, with no simulation.

use tailfit_core::control::{Observation, PodState, ServiceState};
use tailfit_core::{Allocation, Cores, Millis, Objective, Pods, Rps, Service, ServiceLoad};

use super::usage::{is_bursting, reach};

use crate::System;
use crate::check::CheckError;
use crate::model::Model;
use crate::plan::{CalibrationPoint, Planner};
use crate::solver::{Aim, Demand, solve_for};
use tailfit_core::progress::Progress;

const MOST_LEVELS: f64 = 3.0;
/// Loads within this factor of the peak share its bearings, and none are taken further below than the second.
const SPANS: [f64; 2] = [1.2, 16.0];
/// Where pods that we cannot change use up the headroom, this share of it is still allowed.
/// Otherwise every other service would be given all the CPU that it may have.
const LEAST_HEADROOM: f64 = 0.25;
/// A pod that bursts is taken to reach this many times its use, if its limit allows.
const BURST_REACH: f64 = 2.0;
/// The solver divides by loads.
const LEAST_RATE: Rps = Rps(1e-3);

/// Models, and what to ask of them at each load.
#[derive(Clone)]
pub struct Sizer<'a> {
    /// The application and its limits.
    pub system: &'a System,
    /// What must be met.
    pub objectives: Vec<Objective>,
    /// One for each objective.
    pub models: Vec<Model>,
    /// Loads in ascending order, each with a bearing for each objective.
    pub bearings: Vec<(Rps, Vec<CalibrationPoint>)>,
}

/// The lightest and the heaviest load that are worth taking bearings at.
fn span([low, high]: [Rps; 2]) -> [Rps; 2] {
    [if high / low < SPANS[0] { high } else { low.max(high / SPANS[1]) }, high]
}

impl<'a> Sizer<'a> {
    /// The load at which to train the models for a range of loads.
    pub fn middle(rates: [Rps; 2]) -> Rps {
        let [low, high] = span(rates);
        Rps((low.0 * high.0).sqrt())
    }

    /// Takes bearings on the twin, at a few loads from the first of `rates` to the second.
    pub fn new(
        system: &'a System,
        objectives: &[Objective],
        mut models: Vec<Model>,
        rates: [Rps; 2],
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Self, CheckError> {
        let [low, high] = span(rates);
        let steps = (high / low).log2().ceil().min(MOST_LEVELS - 1.0);
        let mut bearings = Vec::new();
        for step in 0..=steps as u32 {
            let rate = low * (high / low).powf(f64::from(step) / steps.max(1.0));
            let planner = Planner::new(system, rate, objectives, seed, progress)?;
            bearings.push((rate, planner.bearings(&mut models)));
        }
        Ok(Self { system, objectives: objectives.to_vec(), models, bearings })
    }

    /// Beyond the loads that were measured, the nearest one's.
    pub(super) fn bearing(&self, objective: usize, rate: Rps) -> CalibrationPoint {
        let above = self.bearings.partition_point(|(level, _)| *level < rate);
        let (low, from) = &self.bearings[above.saturating_sub(1)];
        match self.bearings.get(above).filter(|_| above > 0) {
            Some((high, to)) => {
                from[objective].towards(&to[objective], (rate / *low).ln() / (*high / *low).ln())
            }
            None => from[objective],
        }
    }

    /// Every service at one front-door rate, within the system's limits.
    pub fn demands(&self, rate: Rps) -> Vec<Option<Demand>> {
        self.system.limits.iter().map(|it| it.map(|limits| Demand { rate, limits })).collect()
    }

    /// The cheapest pods for `demands` at a front-door `rate`. Each objective's headroom is divided
    /// by `e` to its `tightness`.
    pub fn size(&mut self, demands: &[Option<Demand>], rate: Rps, tightness: &[f64]) -> Allocation {
        let floored =
            |it: &Option<Demand>| it.map(|it| Demand { rate: it.rate.max(LEAST_RATE), ..it });
        let demands: Vec<Option<Demand>> = demands.iter().map(floored).collect();
        let latencies = self.aims(&demands, rate, tightness);
        let aim = |(model, latency)| Aim { model, latency };
        let mut aims: Vec<Aim<'_>> = self.models.iter_mut().zip(latencies).map(aim).collect();
        let loosest = self.objectives.iter().map(|it| it.limit).fold(Millis::ZERO, Millis::max);
        solve_for(self.system, &demands, &mut aims, loosest / 2.0)
    }

    fn aims(&mut self, demands: &[Option<Demand>], rate: Rps, tightness: &[f64]) -> Vec<Millis> {
        let ample = |(id, demand): (usize, &Option<Demand>)| {
            let Demand { rate, limits } = (*demand)?;
            Some(limits.round_up(limits.ample(self.system.load(id, rate))))
        };
        let ample = Allocation(demands.iter().enumerate().map(ample).collect());
        let least = self.predict(demands, &ample);
        let aim = |(index, least): (usize, Millis)| {
            let bearing = self.bearing(index, rate);
            let headroom = bearing.headroom / tightness.get(index).map_or(1.0, |it| it.exp());
            (bearing.least_predicted + headroom).max(least + headroom * LEAST_HEADROOM)
        };
        least.into_iter().enumerate().map(aim).collect()
    }

    /// The ready pods, each as large as the CPU that the smallest can take. A pod that bursts past
    /// its request is fast for that reason, which says nothing of the model.
    pub fn within_reach(&self, observation: &Observation) -> Allocation {
        let pods = |(service, state): (&Service, &Option<ServiceState>)| {
            let state = state.as_ref()?;
            let (now, most) = (observation.time, service.max_pod_cpu);
            let shown = |pod: &PodState| {
                pod.used.fresh(now).filter(|_| is_bursting(pod, now)).map(|it| *it * BURST_REACH)
            };
            let reaches = state.ready().map(|pod| reach(pod, most.or_else(|| shown(pod))));
            let cpu = reaches.reduce(Cores::min).unwrap_or(state.template.request);
            Some(Pods::guaranteed(state.ready().count().max(1) as u32, cpu))
        };
        Allocation(self.system.app.services.iter().zip(&observation.services).map(pods).collect())
    }

    /// For each objective, the latency that should be measured with `pods` at a front-door `rate`.
    pub fn expect(&mut self, rate: Rps, pods: &Allocation) -> Vec<Millis> {
        let predicted = self.predict(&self.demands(rate.max(LEAST_RATE)), pods);
        let measured = |(index, predicted): (usize, Millis)| {
            let CalibrationPoint { least_predicted, least_measured, slope, .. } =
                self.bearing(index, rate);
            least_measured + (predicted - least_predicted).max(Millis::ZERO) * slope
        };
        predicted.into_iter().enumerate().map(measured).collect()
    }

    /// Each model's estimate.
    pub(super) fn predict(&mut self, demands: &[Option<Demand>], pods: &Allocation) -> Vec<Millis> {
        let load = |(id, (demand, pods)): (usize, (&Option<Demand>, &Option<Pods>))| {
            let rps = self.system.calls(id, demand.as_ref()?.rate);
            pods.map(|pods| ServiceLoad { rps, replicas: pods.replicas.into(), cpu: pods.request })
        };
        let loads: Vec<_> = demands.iter().zip(&pods.0).enumerate().map(load).collect();
        self.models.iter_mut().map(|model| model.predict(&loads)).collect()
    }
}
