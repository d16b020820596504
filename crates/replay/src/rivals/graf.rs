//! GRAF's controller (Park et al., CoNEXT 2021): its visit counts, network, solver and rounding.

use std::collections::BTreeMap;

use tailfit_core::control::{Controller, Decision, Observation};
use tailfit_core::progress::Silent;
use tailfit_core::{
    Allocation, Api, App, Cores, Millis, Pods, Rps, ServiceId, ServiceLoad, hash, stats,
};
use tailfit_learn::Adam;
use tailfit_services::collector::{Precision, Space};
use tailfit_services::control::Sizer;
use tailfit_services::model::{Method, Model, Training};
use tailfit_services::{Limits, System};

use super::decision;
use crate::{Replay, ReplayError};

/// The paper gives no weight for its penalty. This one is for latency as a share of the objective,
/// against CPU as a share of the upper bounds.
const PENALTY: f64 = 10.0;
const RATE: f32 = 0.02;
const MOST_STEPS: usize = 1000;
/// The solver stops early once this many steps have not lowered the loss by [`LEAST_GAIN`].
const PATIENCE: usize = 40;
const LEAST_GAIN: f64 = 1e-4;

/// What GRAF learns before it runs.
#[derive(Clone, Default)]
pub(crate) struct GrafModels {
    /// Each objective's network and limit.
    models: Vec<(Model, Millis)>,
    /// The limits, fixed at today's pod sizes, since GRAF never changes those.
    limits: Vec<Option<Limits>>,
    /// The collector's lightest and heaviest load, and each service's bounds at them.
    rates: [Rps; 2],
    bounds: Vec<Option<[[Cores; 2]; 2]>>,
    visits: Vec<Vec<(ServiceId, f64)>>,
}

impl GrafModels {
    /// Trains on as many samples as tailfit's own model had.
    pub fn train(replay: &Replay<'_>) -> Result<Self, ReplayError> {
        let pinned = |(limits, pods): (&Option<Limits>, &Option<Pods>)| {
            Some(limits.as_ref()?.with_size(pods.as_ref()?.request))
        };
        let limits: Vec<_> =
            replay.system.limits.iter().zip(&replay.templates.0).map(pinned).collect();
        let system = System::new(replay.system.app.clone(), limits.clone());
        let rate = Sizer::training_rate(replay.tuning.load.range())
            .min(Space::highest_affordable_rate(&system));
        let seed = hash::derive(replay.seed, "graf");
        let visits = visits(&system.app);
        let mut trained = Self { limits, rates: [rate; 2], visits, ..Self::default() };
        for (objective, ours) in replay.sizer.objectives.iter().zip(&replay.sizer.models).rev() {
            let space = Space::around(&system, objective, rate, &Silent)?;
            let samples = space.collect(ours.samples(), Precision::ROUGH, seed, &Silent);
            let training = Training::new(Method::Graf, objective.target.clone(), seed);
            let model = training.run(&system.app, &samples, &Silent)?;
            trained.models.push((model, objective.limit));
            (trained.rates, trained.bounds) = (space.rates, space.bounds);
        }
        Ok(trained)
    }

    /// A load outside the trained range is scaled into it, and the bounds are scaled back.
    fn bounds(&self, id: ServiceId, rate: Rps) -> Option<[Cores; 2]> {
        let ([light, heavy], [low, high]) = (self.bounds[id]?, self.rates);
        let within = rate.max(low).min(high);
        let along = (within - low) / (high - low);
        Some([0, 1].map(|end| (light[end] + (heavy[end] - light[end]) * along) * (rate / within)))
    }
}

/// For each API, the 90th percentile of its calls to each service. They are scaled so that the
/// recorded mix sums to one in each service, as the network's inputs are in training.
fn visits(app: &App) -> Vec<Vec<(ServiceId, f64)>> {
    let of_api = |api: &Api| {
        let mut counts: BTreeMap<ServiceId, Vec<(f64, f64)>> = BTreeMap::new();
        for (index, request) in api.requests.iter().enumerate() {
            let none = || api.requests.iter().map(|it| (0.0, it.weight)).collect();
            request.root.walk(&mut |visit| {
                counts.entry(visit.service).or_insert_with(none)[index].0 += 1.0
            });
        }
        // A service that under a tenth of the requests call would otherwise have no load at all.
        let p90 = |(id, mut calls): (ServiceId, Vec<(f64, f64)>)| {
            (id, stats::weighted_quantile(&mut calls, 0.9).unwrap_or(0.0).max(1e-6))
        };
        counts.into_iter().map(p90).collect::<Vec<_>>()
    };
    let mut visits: Vec<_> = app.apis.iter().map(of_api).collect();
    let mut totals = vec![0.0; app.services.len()];
    for (api, visits) in app.apis.iter().zip(&visits) {
        visits.iter().for_each(|(id, calls)| totals[*id] += api.share * calls);
    }
    visits.iter_mut().flatten().for_each(|(id, calls)| *calls /= f64::max(totals[*id], 1e-12));
    visits
}

/// What tuning sets.
#[derive(Clone, Copy)]
pub(crate) struct GrafTuning {
    /// The share of each limit that it aims at.
    pub target: f64,
    /// A factor on the quotas that it finds.
    pub quota: f64,
}

pub(crate) struct Graf<'a> {
    system: &'a System,
    trained: GrafModels,
    tuning: GrafTuning,
    /// Each quota, from zero at its lower bound to one at its upper. A solve starts from the last.
    positions: Vec<f32>,
}

impl<'a> Graf<'a> {
    pub fn new(system: &'a System, trained: GrafModels, tuning: GrafTuning) -> Self {
        Self { system, positions: vec![1.0; trained.limits.len()], trained, tuning }
    }

    /// Adam on the quotas, for each API's rate. Replicas are the quota over the pod size, rounded up.
    pub fn solve(&mut self, api_rates: &[Rps]) -> Allocation {
        let mut rates = vec![Rps(1e-3); self.positions.len()];
        for (rate, visits) in api_rates.iter().zip(&self.trained.visits) {
            visits.iter().for_each(|(id, calls)| rates[*id] += *rate * *calls);
        }
        let bounds: Vec<_> =
            rates.iter().enumerate().map(|(id, rate)| self.trained.bounds(id, *rate)).collect();
        let most: Cores = bounds.iter().flatten().map(|[_, upper]| *upper).sum();
        let quota = |id: usize, position: f32| {
            bounds[id].map(|[low, high]| low + (high - low) * f64::from(position))
        };

        let (mut adam, mut slopes) = (Adam::new(rates.len()), Vec::new());
        let (mut best, mut positions, mut stale) = (f64::INFINITY, self.positions.clone(), 0);
        for _ in 0..MOST_STEPS {
            let load = |(id, limits): (usize, &Option<Limits>)| {
                let (cpu, rps) = (limits.as_ref()?.max_cpu, self.system.calls(id, rates[id]));
                Some(ServiceLoad { rps, replicas: quota(id, positions[id])? / cpu, cpu })
            };
            let loads: Vec<_> = self.trained.limits.iter().enumerate().map(load).collect();
            let mut loss =
                loads.iter().flatten().map(|it| it.cpu * it.replicas).sum::<Cores>() / most;
            let mut in_quota = vec![most.0.recip(); loads.len()];
            for (model, limit) in &mut self.trained.models {
                let target = *limit * self.tuning.target;
                let excess = model.predict(&loads) / target - 1.0;
                if excess > 0.0 {
                    loss += PENALTY * excess;
                    model.slopes(&mut slopes);
                    for ((sum, slope), load) in in_quota.iter_mut().zip(&slopes).zip(&loads) {
                        *sum +=
                            load.map_or(0.0, |it| PENALTY * slope.replicas / it.cpu.0 / target.0);
                    }
                }
            }
            stale = if loss < best - LEAST_GAIN { 0 } else { stale + 1 };
            if loss < best {
                (best, self.positions) = (loss, positions.clone());
            }
            if stale == PATIENCE {
                break;
            }
            let in_position = |(slope, bounds): (&f64, &Option<[Cores; 2]>)| {
                bounds.map_or(0.0, |[low, high]| slope * (high - low).0) as f32
            };
            let gradient: Vec<_> = in_quota.iter().zip(&bounds).map(in_position).collect();
            adam.step(&mut positions, &gradient, RATE);
            positions.iter_mut().for_each(|position| *position = position.clamp(0.0, 1.0));
        }
        let pods = |(id, limits): (usize, &Option<Limits>)| {
            Some(limits.as_ref()?.round_up(quota(id, self.positions[id])? * self.tuning.quota))
        };
        Allocation(self.trained.limits.iter().enumerate().map(pods).collect())
    }
}

impl Controller for Graf<'_> {
    fn decide(&mut self, observation: &Observation) -> Decision {
        let rates = observation.rates.fresh(observation.time);
        rates.map(|rates| decision(self.solve(rates))).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::{Service, Step, Visit};

    use super::*;

    #[test]
    fn visits_are_each_apis_90th_percentile() {
        let visit = |service, steps| Visit { service, operation: "op".into(), steps };
        let calling = |calls| visit(0, vec![Step::call(Millis::ZERO, visit(1, Vec::new())); calls]);
        let apis = vec![
            Api::uniform("list", 0.5, [1, 1, 1, 1, 1, 1, 1, 1, 3, 50].map(calling).into()),
            Api::uniform("one", 0.5, vec![calling(1)]),
        ];
        let app = App::new(["a", "b"].map(Service::named).into(), apis);
        assert_eq!(visits(&app), [[(0, 1.0), (1, 1.5)], [(0, 1.0), (1, 0.5)]]);
    }

    #[test]
    fn a_load_beyond_the_samples_scales_their_bounds() {
        let bounds = vec![Some([[1.0, 2.0], [2.0, 3.0]].map(|ends| ends.map(Cores)))];
        let trained = GrafModels { rates: [Rps(100.0), Rps(200.0)], bounds, ..Default::default() };
        let at = |rate| trained.bounds(0, Rps(rate)).unwrap().map(|it| it.0);
        assert_eq!([50.0, 150.0, 400.0].map(at), [[0.5, 1.0], [1.5, 2.5], [4.0, 6.0]]);
    }
}
