//! Notices a queue for a service's slots. It forms before a span starts, so no span shows it, but the
//! spans do show how many slots are taken.

use serde::{Deserialize, Serialize};
use tailfit_core::control::ServiceState;
use tailfit_core::{Millis, Objective};

use crate::model::SlotProfile;
use crate::system::MOST_SLOT_USE;

/// The pods that a service needed for its slots, in the last two scrapes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SlotDemand([u32; 2]);

impl SlotDemand {
    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }

    /// `needed` is `None` if the scrape does not show it.
    pub fn observe(&mut self, needed: Option<u32>) {
        self.0 = [self.0[1], needed.unwrap_or(0)];
    }

    /// One stall fills the slots for one scrape, so both must agree.
    pub fn replicas(&self) -> u32 {
        self.0[0].min(self.0[1])
    }
}

/// The fewest pods with which the wait for a slot does not miss `objective` by itself.
pub(super) fn needed_replicas(
    slots: SlotProfile,
    state: &ServiceState,
    objective: &Objective,
    now: Millis,
) -> Option<u32> {
    let (open, calls) = (*state.open_calls.fresh(now)?, state.calls.fresh(now)?.0);
    let held = Millis::from_seconds(Some(open / calls).filter(|it| it.is_finite())?);
    let (count, pods) = (f64::from(slots.count.max(1)), state.pods.len() as f64);
    // No pod holds more calls than it has slots, whatever late spans make it seem.
    let open = open.min(count * pods);
    let stable = ((open / count / MOST_SLOT_USE).ceil() as u32).max(1);
    let (allowed, slow_share) =
        (objective.limit - held, 1.0 - objective.target.percentile.fraction());
    // The tail of the wait in an M/G/c queue, with Sakasegawa's chance that all slots are taken.
    let wait = |replicas: u32| {
        let busy = open / count / f64::from(replicas);
        let all_taken = busy.powf((2.0 * count + 2.0).sqrt() - 1.0);
        held * (slots.spread / 2.0 / count / (1.0 - busy) * (all_taken / slow_share).ln())
    };
    // If calls are too slow even without a wait, more pods only keep the queue from growing.
    Some(
        (stable..=stable * 3)
            .find(|it| allowed > Millis::ZERO && wait(*it) <= allowed)
            .unwrap_or(stable),
    )
}

#[cfg(test)]
mod tests {
    use tailfit_core::control::{Measurement, PodState};
    use tailfit_core::{Cores, Pods, Rps};

    use super::*;

    /// For one pod of one slot that gets 20 calls a second, each of which takes `held` milliseconds.
    fn needed(held: f64, objective: &str) -> Option<u32> {
        let mut state =
            ServiceState::new(Pods::guaranteed(1, Cores(1.0)), vec![PodState::default()]);
        state.calls = Measurement::new(Rps(20.0), Millis::ZERO);
        state.open_calls = Measurement::new(held / 50.0, Millis::ZERO);
        let slots = SlotProfile { count: 1, held: Millis(10.0), spread: 2.0 };
        needed_replicas(slots, &state, &objective.parse().unwrap(), Millis::ZERO)
    }

    #[test]
    fn it_agrees_with_m_m_1() {
        // At 80% busy, one call in 20 waits over 200 ms times ln 16, which is 555 ms.
        assert_eq!([needed(40.0, "p95=600ms"), needed(40.0, "p95=590ms")], [Some(1), Some(2)]);
        assert_eq!(needed(10.0, "p95=100ms"), Some(1));
    }

    #[test]
    fn calls_that_are_too_slow_in_any_case_add_few_pods() {
        assert_eq!(needed(5000.0, "p95=100ms"), Some(2));
    }

    #[test]
    fn one_scrape_is_not_enough() {
        let mut demand = SlotDemand::default();
        let seen = [Some(3), Some(3), None].map(|needed| {
            demand.observe(needed);
            demand.replicas()
        });
        assert_eq!(seen, [0, 3, 0]);
    }
}
