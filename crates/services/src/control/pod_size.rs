//! Keeps a service's pods from being resized for every small change in what they need.

use serde::{Deserialize, Serialize};
use tailfit_core::{Cores, Millis, Pods};

use crate::Limits;

/// Pods grow once they lack this share of the spare CPU that they should have.
const LEAST_SHORTFALL: f64 = 0.12;
/// A cut of a smaller share than this is never made.
const LEAST_CUT: f64 = 0.04;
/// A cut is made at once if it is this many standard deviations of one scrape's load.
const CLEAR_CUT: f64 = 4.0;
/// One of this share is made at once at any load.
const LARGE_CUT: f64 = 0.3;
/// Any other cut must have been possible for this long.
const WINDOW: Millis = Millis::from_seconds(600.0);

/// What decides whether a change of size is worth a resize.
pub(super) struct Evidence {
    /// The CPU that one pod is expected to use.
    pub used: Cores,
    /// The standard deviation of one scrape's load by chance, as a share of the load.
    pub noise: f64,
    /// Whether the last scrape missed an objective.
    pub is_missing: bool,
    pub now: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PodSize {
    /// As last decided.
    pub pods: Pods,
    /// Since when smaller pods would have been enough, and the largest that were needed since then.
    spare: Option<(Millis, Cores)>,
}

impl PodSize {
    pub fn new(pods: Pods) -> Self {
        Self { pods, spare: None }
    }

    /// What follows this, now that the solver asks for `wanted`.
    pub fn next(self, wanted: Pods, limits: &Limits, evidence: &Evidence) -> Self {
        let (held, needed, now) = (self.pods.request, wanted.request, evidence.now);
        let is_allowed = (limits.min_cpu..=limits.max_cpu).contains(&held);
        let tolerated = match evidence.is_missing {
            true => Cores::ZERO,
            false => (needed - evidence.used).max(Cores::ZERO) * LEAST_SHORTFALL,
        };
        let cut = 1.0 - needed / held;
        let is_clear_cut = cut >= (CLEAR_CUT * evidence.noise).clamp(LEAST_CUT, LARGE_CUT);
        let keeps_replicas = wanted.replicas == self.pods.replicas;
        if !is_allowed || !keeps_replicas || needed - held > tolerated || is_clear_cut {
            return Self::new(wanted);
        }
        let (since, most) = self.spare.unwrap_or((now, needed));
        match (cut >= LEAST_CUT).then_some((since, most.max(needed))) {
            Some((_, most)) if now - since >= WINDOW => {
                Self::new(Pods::guaranteed(wanted.replicas, most))
            }
            spare => Self { spare, ..self },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The millicores of a pod of 500m that uses 200m, after the solver has asked for each of `wanted`
    /// for a minute. One scrape's load varies by 5%.
    fn after(wanted: &[u64], is_missing: bool) -> u64 {
        let pod = |millicores| Pods::guaranteed(1, Cores::from_millicores(millicores));
        let step = |size: PodSize, (minute, wanted): (usize, &u64)| {
            let now = Millis::from_seconds(60.0) * minute as f64;
            let evidence = Evidence { used: Cores(0.2), noise: 0.05, is_missing, now };
            size.next(pod(*wanted), &Limits::DEFAULT, &evidence)
        };
        wanted.iter().enumerate().fold(PodSize::new(pod(500)), step).pods.request.millicores()
    }

    #[test]
    fn a_small_shortfall_is_tolerated_only_while_the_objective_is_met() {
        assert_eq!([after(&[530], false), after(&[530], true)], [500, 530]);
        assert_eq!(after(&[550], false), 550);
    }

    #[test]
    fn a_cut_that_chance_could_explain_must_last() {
        assert_eq!([after(&[390], false), after(&[440; 10], false)], [390, 500]);
        assert_eq!(after(&[[460].as_slice(), &[440; 10]].concat(), false), 460);
        assert_eq!(after(&[[440; 6], [495; 6], [440; 6]].concat(), false), 500);
        assert_eq!(after(&[490; 60], false), 500);
    }
}
