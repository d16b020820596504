//! Simulates the rollout that a patch causes, and enlarges the pods that would not get through it.

use rayon::prelude::*;
use tailfit_core::scoring::{Outcome, WINDOW};
use tailfit_core::{Allocation, Cores, Deployed, Millis, Pods, ServiceId, hash, stats};
use tailfit_twin::{Settings, Strategy, Twin};

use super::{Proposer, Rollout};
use crate::System;
use crate::system::least_enough;

/// The objectives must hold from this long after the last pod was replaced.
pub const SETTLING: Millis = Millis::from_seconds(60.0);
/// The old pods run this long first, so that their queues have filled.
const LEAD: Millis = Millis::from_seconds(10.0);
/// An HPA adds pods about this long after they are needed: a minute of metrics, and its own period.
const HPA_DELAY: Millis = Millis::from_seconds(75.0);
const LOOK_EVERY: Millis = Millis::from_seconds(1.0);
/// A Deployment's default deadline for progress.
const LONGEST_ROLLOUT: Millis = Millis::from_seconds(600.0);
const USUAL_RUN: Millis = Millis::from_seconds(180.0);
/// In CPU bursts: what the runs of one try may cost, and what a single run may.
const BUDGET: f64 = 3e6;
const MOST_BUDGET: f64 = 20e6;
const MOST_RUNS: f64 = 12.0;
/// The longest queue of a pod that has no probe. Callers time out soon after it.
const LONGEST_QUEUE: Millis = Millis::from_seconds(3.0);
/// A start may take this share of the time that the probes allow.
const START_SHARE: f64 = 0.8;
const GROWTH: f64 = 1.08;
const MOST_TRIES: usize = 30;
/// Services that are this share as busy as the busiest grow together with it.
const NEARLY_BUSIEST: f64 = 0.9;
/// Of the services that grew by this factor, so many are searched for a smaller size, in so many steps.
const NOTABLE_GROWTH: f64 = 1.3;
const MOST_TRIMMED: usize = 4;
const TRIM_STEPS: usize = 3;

/// The runs of one rollout.
#[derive(Default)]
struct Runs {
    /// For each service, the mean over the runs of its longest queue.
    queues: Vec<Millis>,
    /// The requests of one window that begins [`SETTLING`] after the rollout.
    settled: Vec<Outcome>,
}

impl Proposer<'_> {
    /// `planned`, with larger pods wherever its rollout needs them.
    pub(super) fn safe_to_roll_out(
        &self,
        system: &System,
        planned: &Allocation,
    ) -> (Allocation, Rollout) {
        let today = self.bindings.today_under(system, self.rate);
        let mut allocation = planned.clone();
        for (id, pods) in allocation.0.iter_mut().enumerate() {
            if let Some((pods, least)) = pods.as_mut().zip(self.least_to_start(system, id)) {
                *pods = Pods::guaranteed(pods.replicas, pods.request.max(least));
            }
        }
        let warms_up = |id: &ServiceId| system.app.services[*id].runtime.warm_up.is_some();
        let replaced = self.replaced(&allocation);
        if !replaced.iter().any(warms_up) {
            return (allocation, Rollout::NotNeeded);
        }
        if system.affordable(MOST_BUDGET, self.rate) < USUAL_RUN {
            return (allocation, Rollout::TooHeavy);
        }
        let restart = self.roll_out(system, &today, &today, &replaced);
        // `None` if the rollout is safe, and otherwise the services whose queues grow too long.
        let failure = |allocation: &Allocation| {
            let real = self.with_real_limits(allocation);
            let runs = self.roll_out(system, &today, &real, &self.replaced(allocation));
            // A queue that a plain restart has too is no fault of the patch.
            let is_queued = |id: &ServiceId| {
                let timeout = self.workload(*id).and_then(|it| it.probes.timeout);
                runs.queues[*id] > timeout.unwrap_or(LONGEST_QUEUE).max(restart.queues[*id])
            };
            let queued: Vec<ServiceId> = real.iter().map(|it| it.0).filter(is_queued).collect();
            (!queued.is_empty() || !self.is_met_by(system, &runs.settled)).then_some(queued)
        };
        let started = allocation.clone();
        for _ in 0..MOST_TRIES {
            let Some(queued) = failure(&allocation) else {
                let is_safe = |it: &Allocation| failure(it).is_none();
                return (self.trimmed(system, &started, allocation, is_safe), Rollout::Verified);
            };
            let grown = self.grown(system, &allocation, &queued);
            if grown == allocation {
                break;
            }
            allocation = grown;
        }
        (if self.is_cut(&started, &today) { allocation } else { started }, Rollout::Fails)
    }

    /// The busiest services grow first, but another may have been the slow one. So those that grew most
    /// give back what the rollout turns out not to need.
    fn trimmed(
        &self,
        system: &System,
        started: &Allocation,
        mut safe: Allocation,
        is_safe: impl Fn(&Allocation) -> bool,
    ) -> Allocation {
        let growth = |(id, pods): (ServiceId, &Pods)| {
            let first = started.0[id]?.total();
            (pods.total() > first * NOTABLE_GROWTH).then(|| (id, pods.total() - first))
        };
        let mut grown: Vec<(ServiceId, Cores)> = safe.iter().filter_map(growth).collect();
        grown.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
        for (id, _) in grown.into_iter().take(MOST_TRIMMED) {
            let (Some(first), Some(pods), Some(limits)) =
                (started.0[id], safe.0[id], system.limits[id])
            else {
                continue;
            };
            let sized = |request: Cores| {
                let mut smaller = safe.clone();
                let request = limits.size(request).min(pods.request);
                smaller.0[id] = Some(Pods::guaranteed(pods.replicas, request));
                smaller
            };
            let range = [first.request, pods.request];
            safe = sized(least_enough(Cores::ZERO, range, TRIM_STEPS, |it| is_safe(&sized(it))));
        }
        safe
    }

    /// Growth that did not make a rollout safe is kept only if it takes back a cut.
    fn is_cut(&self, allocation: &Allocation, today: &Allocation) -> bool {
        allocation.iter().any(|(id, it)| today.0[id].is_some_and(|old| it.total() < old.total()))
    }

    fn workload(&self, id: ServiceId) -> Option<&Deployed> {
        self.binding(id)?.workload.as_ref()
    }

    /// The smallest pod that starts before a probe restarts it. Today's pods are known to start.
    fn least_to_start(&self, system: &System, id: ServiceId) -> Option<Cores> {
        let today = self.binding(id)?.today;
        today.limit.filter(|limit| *limit == today.request)?;
        let allowed = self.workload(id)?.probes.start_deadline? * START_SHARE;
        let needed = Cores(system.app.services[id].runtime.start_cpu? / allowed);
        Some(system.limits[id]?.size(needed.min(today.request)).min(today.request))
    }

    /// The services whose template the patch changes.
    fn replaced(&self, allocation: &Allocation) -> Vec<ServiceId> {
        let is_resized = |(id, pods): &(ServiceId, &Pods)| {
            let mut versions = self.binding(*id).into_iter().flat_map(|it| it.patched(**pods));
            versions.any(|(old, new)| old.pods().request != new.pods().request)
        };
        allocation.iter().filter(is_resized).map(|(id, _)| id).collect()
    }

    /// A limit above the request stays, and lets a new pod warm up.
    fn with_real_limits(&self, allocation: &Allocation) -> Allocation {
        let real = |(id, pods): (ServiceId, &Option<Pods>)| {
            let patched = self.binding(id)?.patched((*pods)?).next();
            patched
                .map(|(_, new)| Pods { limit: new.pods().limit, ..(*pods).unwrap_or(new.pods()) })
        };
        Allocation(allocation.0.iter().enumerate().map(real).collect())
    }

    /// A patch does not set the replicas that an autoscaler owns, so the rollout begins with today's.
    fn first_replicas(&self, id: ServiceId, today: &Allocation, planned: &Pods) -> u32 {
        let has_autoscaler = self.workload(id).is_some_and(|it| it.autoscaler.is_some());
        today.0[id]
            .filter(|_| has_autoscaler)
            .map_or(planned.replicas, |it| it.replicas.min(planned.replicas))
    }

    fn roll_out(
        &self,
        system: &System,
        today: &Allocation,
        patched: &Allocation,
        replaced: &[ServiceId],
    ) -> Runs {
        let count = (system.affordable(BUDGET, self.rate) / USUAL_RUN).clamp(1.0, MOST_RUNS) as u64;
        let run = |index: u64| {
            let seed = hash::mix(hash::derive(self.seed, "rollout"), index);
            let mut twin = Twin::new(&system.compiled_app, today, Settings::seeded(seed));
            twin.set_load(self.rate);
            twin.advance_to(LEAD.nanos());
            let mut left_to_hpas = Vec::new();
            for (id, planned) in patched.iter() {
                let pods = &Pods { replicas: self.first_replicas(id, today, planned), ..*planned };
                left_to_hpas.extend((pods != planned).then_some((id, *planned)));
                let workload = self.workload(id).filter(|_| replaced.contains(&id));
                let strategy =
                    workload.map(|it| Strategy { surge: it.surge, unavailable: it.unavailable });
                // The service has pods, so the twin refuses nothing.
                let _ = match strategy {
                    Some(strategy) => twin.cluster().patch(id, *pods, strategy),
                    None => twin.cluster().scale(id, *pods),
                };
            }
            watch(twin, system.limits.len(), left_to_hpas)
        };
        let mut all = Runs { queues: vec![Millis::ZERO; system.limits.len()], ..Runs::default() };
        for run in (0..count).into_par_iter().map(run).collect::<Vec<Runs>>() {
            all.queues.iter_mut().zip(run.queues).for_each(|(sum, it)| *sum += it / count as f64);
            all.settled.extend(run.settled);
        }
        all
    }

    fn is_met_by(&self, system: &System, outcomes: &[Outcome]) -> bool {
        self.objectives.iter().all(|objective| {
            let Ok(scope) = objective.target.scope(&system.app) else { return true };
            let covered = outcomes.iter().filter(|it| scope.0[it.api]);
            let mut latencies: Vec<f64> = covered.map(Outcome::millis).collect();
            let fraction = objective.target.percentile.fraction();
            stats::quantile(&mut latencies, fraction).is_none_or(|it| it <= objective.limit.0)
        })
    }

    /// Enlarges the `queued` services, or if none of them can grow, the busiest that can.
    fn grown(&self, system: &System, allocation: &Allocation, queued: &[ServiceId]) -> Allocation {
        let (real, replaced) = (self.with_real_limits(allocation), self.replaced(allocation));
        let larger = |id: ServiceId| {
            let (pods, limits) = (allocation.0[id]?, system.limits_at(id, self.rate)?);
            let size = limits.size(pods.request * GROWTH);
            let is_limited = real.0[id]?.limit == Some(pods.request);
            // On a busy node, a larger request wins more CPU even under the same limit.
            if (is_limited || system.is_burstable(id)) && size > pods.request {
                return Some(Pods::guaranteed(pods.replicas, size));
            }
            let had_more = self.binding(id)?.today.replicas > pods.replicas;
            let may_add = pods.replicas < limits.max_replicas && (is_limited || had_more);
            may_add.then_some(Pods { replicas: pods.replicas + 1, ..pods })
        };
        let busy = |(id, pods): (ServiceId, &Pods)| {
            let warm_up =
                system.app.services[id].runtime.warm_up.filter(|_| replaced.contains(&id));
            let cost = warm_up.map_or(1.0, |it| it.cost_at(SETTLING));
            larger(id).map(|_| (id, cost * system.utilization(id, self.rate, pods)))
        };
        let mut chosen: Vec<(ServiceId, f64)> = allocation.iter().filter_map(busy).collect();
        let busiest = chosen.iter().map(|it| it.1).fold(0.0, f64::max);
        match chosen.iter().any(|it| queued.contains(&it.0)) {
            true => chosen.retain(|it| queued.contains(&it.0)),
            false => chosen.retain(|it| it.1 >= busiest * NEARLY_BUSIEST),
        }
        let mut grown = allocation.clone();
        chosen.into_iter().for_each(|(id, _)| grown.0[id] = larger(id));
        grown
    }
}

/// Runs a twin whose rollout has just begun, until one window after it has settled. The services in
/// `left_to_hpas` get those pods only once an HPA would have added them.
fn watch(mut twin: Twin<'_>, services: usize, mut left_to_hpas: Vec<(ServiceId, Pods)>) -> Runs {
    let (mut queues, mut now, mut ended) = (vec![Millis::ZERO; services], LEAD, LEAD);
    while now < ended + SETTLING + WINDOW {
        let cluster = twin.cluster();
        for (id, pods) in left_to_hpas.extract_if(.., |_| now >= LEAD + HPA_DELAY) {
            let _ = cluster.scale(id, pods);
        }
        let is_changing =
            !left_to_hpas.is_empty() || (0..services).any(|id| cluster.is_rolling_out(id));
        if now < LONGEST_ROLLOUT && is_changing {
            ended = now + LOOK_EVERY;
        }
        for (id, longest) in queues.iter_mut().enumerate() {
            *longest = cluster.status(id).iter().map(|pod| pod.queue).fold(*longest, Millis::max);
        }
        now += LOOK_EVERY;
        twin.advance_to(now.nanos());
    }
    twin.drain();
    let mut settled = twin.take_outcomes();
    settled.retain(|it| it.arrival.millis() >= ended + SETTLING);
    Runs { queues, settled }
}
