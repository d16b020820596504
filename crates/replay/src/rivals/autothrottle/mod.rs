//! Autothrottle (Wang et al., NSDI 2024). It sets quotas every 100 ms, and never replicas.

mod captain;
mod tower;

use tailfit_core::control::{Controller, Decision, Observation, ServiceState};
use tailfit_core::progress::Progress;
use tailfit_core::{
    Allocation, CFS_PERIOD, Cores, LoadProfile, MINUTE, Millis, Objective, Pods, Rps, hash, stats,
};

use super::sizing;
use crate::controllers::Controllers;
use crate::{Candidate, Replay, Stretch};
use captain::Captain;
use tower::{Minute, Tower};

const PUBLISHED_WARM_UP: Millis = Millis::from_seconds(12.0 * 3600.0);
/// The warm-up may simulate this many times the requests that one replay may.
const WARM_UP_BUDGETS: f64 = 2.0;
/// The latency of a minute in which too many requests failed, as a multiple of the limit.
const FAILED: f64 = 50.0;

#[derive(Clone)]
struct Autothrottle<'a> {
    objectives: &'a [Objective],
    /// Each service's captain, and the index of its group.
    captains: Vec<Option<(Captain, usize)>>,
    tower: Tower,
    /// The quotas of this minute's periods, summed, and their number.
    spent: (Cores, f64),
}

impl Controller for Autothrottle<'_> {
    fn period(&self) -> Millis {
        CFS_PERIOD
    }

    fn decide(&mut self, observation: &Observation) -> Decision {
        let now = observation.time;
        if let Some(rates) = observation.rates.after(now - CFS_PERIOD / 2.0) {
            let tails = observation.tails.iter().zip(self.objectives);
            let shares = tails.filter_map(|(tail, it)| Some(tail.fresh(now)?.latency / it.limit));
            let worst = shares.fold(0.0, f64::max);
            let (cpu, periods) = std::mem::take(&mut self.spent);
            let minute = if worst <= 1.0 {
                Minute::Met(cpu.0 / periods.max(1.0))
            } else {
                Minute::Missed(worst.min(FAILED))
            };
            self.tower.step(rates.iter().copied().sum(), minute);
        }
        self.spent.1 += 1.0;
        let targets = self.tower.targets();
        let one = |(captain, state): (&mut Option<(Captain, usize)>, &Option<ServiceState>)| {
            let ((captain, group), state) = (captain.as_mut()?, state.as_ref()?);
            let used = stats::mean(state.ready().filter_map(|pod| Some(pod.used.fresh(now)?.0)));
            captain.target = targets[*group];
            let throttled = state.ready().filter_map(|pod| pod.throttled.fresh(now).copied());
            captain.step(Cores(used), stats::mean(throttled));
            let quota = Cores::from_millicores(captain.quota.millicores());
            let pods = Pods::guaranteed(state.template.replicas, quota);
            self.spent.0 += pods.total();
            Some(sizing(pods))
        };
        Decision(self.captains.iter_mut().zip(&observation.services).map(one).collect())
    }
}

/// The CPU use from which a service is in the heavier group, by one-dimensional k-means with two groups.
fn heavy_from(mut used: Vec<f64>) -> f64 {
    used.sort_by(f64::total_cmp);
    let scatter = |group: &[f64]| stats::deviation(group).powi(2) * (group.len() as f64 - 1.0);
    let split = |at: &usize| scatter(&used[..*at]) + scatter(&used[*at..]);
    (1..used.len()).min_by(|a, b| split(a).total_cmp(&split(b))).map_or(0.0, |at| used[at])
}

impl Replay<'_> {
    /// The length of the warm-up: the paper's, unless the load is too heavy to simulate for that long.
    pub(crate) fn autothrottle_warm_up(&self) -> Millis {
        let [low, peak] = self.tuning.load.range();
        let affordable = WARM_UP_BUDGETS * self.coverage.budget / ((low + peak) / 2.0).0;
        MINUTE
            * (Millis::from_seconds(affordable).min(PUBLISHED_WARM_UP) / MINUTE).round().max(10.0)
    }

    /// Warms Autothrottle up on an hourly wave between the workload's lightest load and its peak.
    pub(crate) fn autothrottle(&self, progress: &dyn Progress) -> Candidate<'_> {
        let (system, [low, peak]) = (self.system, self.tuning.load.range());
        let needed = self.sizer.clone().size_for_rate(peak, &[]);
        let pods = system.allocate(|id, limits| {
            let total = needed.0[id].map_or(limits.least(), |pods| pods.total());
            Pods::guaranteed(limits.round_up(total).replicas, limits.max_cpu)
        });
        let heavy = heavy_from(pods.iter().map(|(id, _)| system.load(id, peak).0).collect());
        let captain = |(id, pods): (usize, &Option<Pods>)| {
            pods.map(|it| (Captain::new(it.request), usize::from(system.load(id, peak).0 >= heavy)))
        };
        let (warm_up, seed) =
            (self.autothrottle_warm_up(), hash::derive(self.seed, "autothrottle"));
        let mut controller = Autothrottle {
            objectives: &self.sizer.objectives,
            captains: pods.0.iter().enumerate().map(captain).collect(),
            tower: Tower::new(peak, (warm_up / MINUTE) as usize, seed),
            spent: Default::default(),
        };
        let fresh = controller.captains.clone();

        let step = Millis::from_seconds(5.0);
        let wave = |index: u32| -> Rps {
            let angle = std::f64::consts::TAU * (step * f64::from(index) / (MINUTE * 60.0));
            low + (peak - low) * ((1.0 - angle.cos()) / 2.0)
        };
        let totals = LoadProfile::stepped(step, (0..(warm_up / step) as u32).map(wave));
        let load = self.tuning.load.reshaped(&totals);
        let run = self.run(&self.tuning.env, &load, Stretch::whole(warm_up), seed);
        run.play(on_node(&mut controller, &pods), progress);

        controller.captains = fresh;
        let setting = format!("warmed up for {:.1} h", warm_up.seconds() / 3600.0);
        Candidate::new(setting, move |_| on_node(controller.clone(), &pods))
    }
}

fn on_node<'a>(controller: impl Controller + 'a, pods: &Allocation) -> Controllers<'a> {
    let usual = Controllers::of(controller, None, pods, pods.clone());
    Controllers { scrape: MINUTE, is_on_node: true, ..usual }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn services_split_where_their_use_does() {
        assert_eq!(heavy_from(vec![0.1, 1.4, 0.3, 1.1, 0.05]), 1.1);
    }
}
