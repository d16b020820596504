//! Keeps a service's replicas from flapping.

use serde::{Deserialize, Serialize};
use tailfit_core::{Millis, Rps};

/// Load has fallen if it is at most this share of the load at the last change of replicas.
const FALLEN_SHARE: f64 = 0.97;
/// How long fewer pods must have been enough before a cut, if load has fallen.
const WINDOW_AFTER_FALL: Millis = Millis::from_seconds(45.0);
/// The same if it has not.
const WINDOW: Millis = Millis::from_seconds(600.0);
/// A cut was a mistake if it is undone within [`WINDOW`], at no more than this many times its load.
const SAME_LOAD: f64 = 1.1;
/// Such a cut is not tried again for this long, unless load falls under this share of what it was.
const RETRY_AFTER: Millis = Millis::from_seconds(3600.0);
const RETRY_SHARE: f64 = 0.94;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Replicas {
    /// As last decided, without any spare pod.
    pub count: u32,
    load_at_change: Rps,
    /// Since when fewer replicas would have been enough, and the most that were needed since then.
    spare: Option<(Millis, u32)>,
    /// When the last change was, if it was a cut.
    cut: Option<Millis>,
    /// The time and the load of a cut that was a mistake.
    mistake: Option<(Millis, Rps)>,
}

impl Replicas {
    /// The fewest replicas that the service may have now, given how many would be `enough`.
    pub fn floor(&mut self, enough: u32, load: Rps, now: Millis) -> u32 {
        // If the need falls far, the wait starts anew. Otherwise the cut would stop at the earlier need.
        let spare = self.spare.filter(|(_, most)| *most <= enough.saturating_mul(2));
        let (since, most) = spare.unwrap_or((now, enough));
        self.spare = (enough < self.count).then_some((since, most.max(enough)));
        self.mistake = self.mistake.filter(|(time, was)| {
            now - *time < RETRY_AFTER
                && (*was * RETRY_SHARE..*was * SAME_LOAD * SAME_LOAD).contains(&load)
        });
        if self.mistake.is_some() {
            return self.count;
        }
        let has_fallen = load <= self.load_at_change * FALLEN_SHARE;
        let wait = if has_fallen { WINDOW_AFTER_FALL } else { WINDOW };
        self.spare.filter(|(since, _)| now - *since >= wait).map_or(self.count, |(_, most)| most)
    }

    pub fn set(&mut self, count: u32, load: Rps, now: Millis) {
        if count == self.count {
            return;
        }
        let is_undone = count > self.count && load <= self.load_at_change * SAME_LOAD;
        let undone = self.cut.filter(|time| is_undone && now - *time < WINDOW);
        let mistake = undone.map(|time| (time, self.load_at_change)).or(self.mistake);
        let cut = (count < self.count).then_some(now);
        *self = Self { count, load_at_change: load, spare: None, cut, mistake };
    }
}
