//! Fetches the memory of containers far back in ever longer slots, and keeps it between two scorings.

use tailfit_core::{DAY, HOUR, History, MINUTE, Millis};

use super::containers::Containers;
use crate::{SourceError, TimeRange};

/// The slot of each further history, and how far back it reaches.
const REACHES: [(Millis, Millis); 3] = [
    (Millis::from_seconds(15.0), HOUR),
    (Millis(5.0 * MINUTE.0), DAY),
    (HOUR, Millis(15.0 * DAY.0)),
];
/// A history is fetched again after this many of its slots.
const KEPT_SLOTS: f64 = 2.0;

/// The histories that reach further back than a model's window.
#[derive(Default)]
pub struct Lookback {
    /// For each of [`REACHES`], with when it was fetched.
    kept: [Option<(Millis, History)>; REACHES.len()],
}

impl Lookback {
    /// Fetches what is missing or old, as far back as any container of `recent` has run. `recent` reaches back `steps`
    /// slots from `end`. If a history cannot be fetched, the shorter ones still serve, and the error is returned.
    pub fn update(
        &mut self,
        containers: &Containers<'_>,
        (recent, steps): (&History, usize),
        end: jiff::Timestamp,
    ) -> Option<SourceError> {
        let (now, mut failure) = (Millis::from_seconds(end.as_second() as f64), None);
        let begins_early = |history: &History, reach: Millis| {
            history
                .runs
                .iter()
                .any(|it| it.start <= now - reach + history.slot * (KEPT_SLOTS + 2.0))
        };
        let mut reached = recent.slot * steps as f64;
        // A container that has restarted has an earlier run, which tells why it failed.
        let mut has_more = begins_early(recent, reached) || !recent.restarts.is_empty();
        for (kept, (slot, reach)) in self.kept.iter_mut().zip(REACHES) {
            if reach <= reached || !has_more {
                *kept = None;
                continue;
            }
            let slot = slot.max(recent.slot * 2.0);
            if kept.as_ref().is_none_or(|(fetched, _)| now - *fetched >= slot * KEPT_SLOTS) {
                let fetched = containers.memory(TimeRange::ending(end, reach.seconds()), slot);
                // A failure is kept too, so that a slow query is not sent again at each scoring.
                *kept = Some((
                    now,
                    fetched.unwrap_or_else(|error| {
                        failure = Some(error);
                        History { slot, ..History::default() }
                    }),
                ));
            }
            has_more = kept.as_ref().is_some_and(|(_, it)| begins_early(it, reach));
            reached = reach;
        }
        failure
    }

    /// In the order of their slots.
    pub fn histories(&self) -> impl Iterator<Item = &History> {
        self.kept.iter().flatten().map(|(_, history)| history)
    }
}
