//! Keeps a service's pods from being resized for every small change in what they need.

use serde::{Deserialize, Serialize};
use tailfit_core::{Cores, Millis, Pods, Rps};

use crate::Limits;

/// Pods grow once they lack this share of the spare CPU that they should have.
const LEAST_SHORTFALL: f64 = 0.12;
/// A cut of a smaller share than this, or than a third of a clear cut, is never made.
const LEAST_CUT: f64 = 0.04;
/// A cut is made at once if it is this many standard deviations of one scrape's load, and the load has
/// fallen by half of that.
const CLEAR_CUT: f64 = 4.0;
const CLEAR_CUT_WITH_ROOM: f64 = 2.0;
/// One of this share is made at once at any load, unless it is of a tiny pod and saves less than the next.
const LARGE_CUT: f64 = 0.3;
const LEAST_LARGE_CUT: Cores = Cores(0.035);
/// Any other cut must have been possible for this long.
const WINDOW: Millis = Millis::from_seconds(1200.0);
/// Once a cut has been undone under a steady load, what made the pods grow is expected to come again. So for
/// this long, they are cut only if the load falls.
const BACKOFF: Millis = Millis::from_seconds(1800.0);
/// Pods that grow under a steady load get this share more, since the next chance peak may be a little higher.
const STEADY_STEP: f64 = 0.04;
/// Pods grow by at least this share of a clear cut. A smaller step would be followed by another as soon as
/// chance lifts the load a little more.
const LEAST_GROWTH: f64 = 0.5;

/// What decides whether a change of size is worth a resize.
pub(super) struct Evidence {
    /// The CPU that one pod is expected to use.
    pub used: Cores,
    /// Whether the pod can burst far past that. A request that is a little too small then does no harm.
    pub has_room: bool,
    /// The standard deviation of one scrape's load by chance, as a share of the load.
    pub noise: f64,
    /// The front door's load that is provided for.
    pub load: Rps,
    /// Whether the last scrape missed an objective.
    pub is_missing: bool,
    /// Whether the service has more CPU for as long as that helps against a slow neighbour.
    pub is_trial: bool,
    pub now: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PodSize {
    /// As last decided.
    pub pods: Pods,
    /// Since when smaller pods would have been enough, and the largest that were needed since then.
    spare: Option<(Millis, Cores)>,
    /// The front door's load at that time.
    #[serde(default)]
    load: Rps,
    /// When it was last cut, and when such a cut last had to be undone under the same load.
    #[serde(default)]
    cut_at: Option<Millis>,
    #[serde(default)]
    undone_at: Option<Millis>,
}

impl PodSize {
    pub fn new(pods: Pods, evidence: &Evidence) -> Self {
        Self { pods, spare: None, load: evidence.load, cut_at: None, undone_at: None }
    }

    /// What follows this, now that the solver asks for `wanted`.
    pub fn next(self, wanted: Pods, limits: &Limits, evidence: &Evidence) -> Self {
        let (held, needed, now) = (self.pods.request, wanted.request, evidence.now);
        let is_allowed = (limits.min_cpu..=limits.max_cpu).contains(&held);
        let tolerated = match evidence.is_missing {
            true => Cores::ZERO,
            false if evidence.has_room => needed * evidence.noise.min(LARGE_CUT),
            false => (needed - evidence.used).max(Cores::ZERO) * LEAST_SHORTFALL,
        };
        let cut = 1.0 - needed / held;
        let deviations = if evidence.has_room { CLEAR_CUT_WITH_ROOM } else { CLEAR_CUT };
        let clear = (deviations * evidence.noise).clamp(LEAST_CUT, LARGE_CUT);
        let is_steady = (evidence.load.0 - self.load.0).abs() < self.load.0 * clear / 2.0;
        let has_fallen = !is_steady && evidence.load < self.load;
        let is_within = |time: Option<Millis>, length| time.is_some_and(|it| now - it < length);
        let is_backing_off = is_within(self.undone_at, BACKOFF) && !has_fallen;
        let is_large_cut = cut >= LARGE_CUT && held - needed >= LEAST_LARGE_CUT && !is_backing_off;
        let resized = |request: Cores| {
            let is_undone = request > held && is_steady && is_within(self.cut_at, WINDOW);
            Self {
                cut_at: (request < held).then_some(now).or(self.cut_at),
                undone_at: is_undone
                    .then_some(now)
                    .or(self.undone_at)
                    .filter(|_| !evidence.is_trial),
                ..Self::new(Pods::guaranteed(wanted.replicas, request), evidence)
            }
        };
        if !is_allowed || wanted.replicas != self.pods.replicas {
            return Self::new(wanted, evidence);
        } else if cut >= clear && has_fallen || is_large_cut {
            return resized(needed);
        } else if needed - held > tolerated {
            let steady = if is_steady { needed * (1.0 + STEADY_STEP) } else { needed };
            let least = held * (1.0 + clear * LEAST_GROWTH);
            return resized(if evidence.has_room {
                needed
            } else {
                limits.size(steady.max(least))
            });
        }
        let (since, most) = self.spare.unwrap_or((now, needed));
        match (cut >= LEAST_CUT.max(clear / 3.0)).then_some((since, most.max(needed))) {
            Some((_, most)) if now - since >= WINDOW && !is_backing_off => resized(most),
            spare => Self { spare, ..self },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The millicores of a pod of 500m that uses 200m, after the solver has asked for each of `wanted`
    /// for two minutes. The load was 100 req/s and is now `load`, and one scrape of it varies by 5%.
    fn after(wanted: &[u64], load: f64, is_missing: bool) -> u64 {
        let pod = |millicores| Pods::guaranteed(1, Cores::from_millicores(millicores));
        let evidence = |index: usize, load: f64| {
            let now = Millis::from_seconds(120.0) * index as f64;
            Evidence {
                used: Cores(0.2),
                has_room: false,
                noise: 0.05,
                load: Rps(load),
                is_missing,
                is_trial: false,
                now,
            }
        };
        let step = |size: PodSize, (index, wanted): (usize, &u64)| {
            size.next(pod(*wanted), &Limits::DEFAULT, &evidence(index, load))
        };
        let first = PodSize::new(pod(500), &evidence(0, 100.0));
        wanted.iter().enumerate().fold(first, step).pods.request.millicores()
    }

    #[test]
    fn a_small_shortfall_is_tolerated_only_while_the_objective_is_met() {
        assert_eq!([after(&[530], 120.0, false), after(&[530], 120.0, true)], [500, 550]);
        assert_eq!([after(&[550], 120.0, false), after(&[550], 100.0, false)], [550, 580]);
    }

    #[test]
    fn pods_whose_use_spikes_again_and_again_stay_large() {
        assert_eq!(after(&[300, 480, 300, 300], 100.0, false), 500);
        assert_eq!(after(&[[300, 480].as_slice(), &[300; 15]].concat(), 100.0, false), 300);
    }

    #[test]
    fn a_cut_that_chance_could_explain_must_last() {
        let steady = |wanted: &[u64]| after(wanted, 100.0, false);
        assert_eq!([after(&[390], 80.0, false), steady(&[390]), steady(&[340])], [390, 500, 340]);
        assert_eq!(steady(&[440; 10]), 500);
        assert_eq!(steady(&[[460].as_slice(), &[440; 10]].concat()), 460);
        assert_eq!(steady(&[[440; 6], [495; 6], [440; 6]].concat()), 500);
        assert_eq!(steady(&[490; 60]), 500);
    }
}
