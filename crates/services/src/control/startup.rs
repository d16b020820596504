//! How long a service's new pods take to become ready.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tailfit_core::Millis;
use tailfit_core::control::PodState;

/// The learned time decays by this factor with each pod that starts faster.
const DECAY: f64 = 0.9;
/// A Deployment's default deadline for progress. A pod that takes longer is stuck, not slow.
const LONGEST: Millis = Millis::from_seconds(600.0);

/// Only a pod's first readiness counts. A pod's status looks the same when it becomes ready again after a
/// failed probe or a restart, so pods must be tracked from when they appear.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Startup {
    learned: Millis,
    /// The age of the oldest pod that is still starting. It enters `learned` only once that pod is ready.
    waiting: Millis,
    /// The pods that have been ready, or were there at the first observation.
    started: BTreeSet<u64>,
}

impl Startup {
    /// `stated` is what the application says, and `pods` are those of the first observation.
    pub fn new(stated: Millis, pods: &[PodState]) -> Self {
        let started = pods.iter().map(|pod| pod.id).collect();
        Self { learned: stated, waiting: Millis::ZERO, started }
    }

    pub fn observe(&mut self, pods: &[PodState], stated: Millis, now: Millis) {
        let is_plausible = |time: &Millis| *time <= LONGEST.max(stated * 2.0);
        self.waiting = Millis::ZERO;
        for pod in pods.iter().filter(|pod| !self.started.contains(&pod.id)) {
            let time = Some(pod.ready_since.unwrap_or(now) - pod.created).filter(is_plausible);
            match (time, pod.ready_since) {
                (Some(time), Some(_)) => self.learned = (self.learned * DECAY).max(time),
                (Some(time), None) => self.waiting = self.waiting.max(time),
                (None, _) => {}
            }
        }
        let has_started =
            |pod: &&PodState| pod.ready_since.is_some() || self.started.contains(&pod.id);
        self.started = pods.iter().filter(has_started).map(|pod| pod.id).collect();
    }

    pub fn time(&self) -> Millis {
        self.learned.max(self.waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATED: Millis = Millis::from_seconds(5.0);
    const WEEK: f64 = 604_800.0;

    /// The start-up time in seconds after each observation, which has its time and when the pod became ready.
    fn times<const N: usize>(is_new: bool, observations: [(f64, Option<f64>); N]) -> [f64; N] {
        let mut startup = Startup::new(STATED, &vec![PodState::default(); usize::from(!is_new)]);
        observations.map(|(now, ready)| {
            let pod =
                PodState { ready_since: ready.map(Millis::from_seconds), ..PodState::default() };
            startup.observe(&[pod], STATED, Millis::from_seconds(now));
            startup.time().seconds()
        })
    }

    #[test]
    fn only_a_first_start_counts() {
        let again = [(15.0, None), (45.0, Some(40.0)), (300.0, None), (315.0, Some(310.0))];
        assert_eq!(times(true, again), [15.0, 40.0, 40.0, 40.0]);
        assert_eq!(times(false, [(WEEK, None), (WEEK + 15.0, Some(WEEK + 9.0))]), [5.0; 2]);
    }

    #[test]
    fn a_pod_that_is_stuck_leaves_nothing_behind() {
        let stuck = [(300.0, None), (900.0, None), (WEEK, Some(WEEK))];
        assert_eq!(times(true, stuck), [300.0, 5.0, 5.0]);
    }
}
