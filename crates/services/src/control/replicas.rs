//! Keeps a service's replicas from flapping.

use serde::{Deserialize, Serialize};
use tailfit_core::{Millis, Rps};

/// Fewer pods must have been enough for this long, with the load at most this share of what it was
/// at the last change.
const AFTER_A_FALL: (Millis, f64) = (Millis::from_seconds(45.0), 0.97);
/// Or for this long at any load.
const OTHERWISE: Millis = Millis::from_seconds(600.0);
/// A cut that is undone within that time, at no more than this many times its load, was a mistake.
const SAME_LOAD: f64 = 1.1;
/// It is not tried again for this long, unless load falls to this share of what it was then.
const AFTER_A_MISTAKE: (Millis, f64) = (Millis::from_seconds(3600.0), 0.94);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Replicas {
    /// As last decided, without any spare pod.
    pub count: u32,
    load_at_change: Rps,
    /// Since when fewer would have done, and the most that were needed since.
    spare: Option<(Millis, u32)>,
    /// When the last change was, if it was a cut.
    cut: Option<Millis>,
    /// The time and the load of a cut that was a mistake.
    mistake: Option<(Millis, Rps)>,
}

impl Replicas {
    /// The fewest that the service may have now, given how many would be `enough`.
    pub fn floor(&mut self, enough: u32, load: Rps, now: Millis) -> u32 {
        let (since, most) = self.spare.unwrap_or((now, enough));
        self.spare = (enough < self.count).then_some((since, most.max(enough)));
        self.mistake = self.mistake.filter(|(time, was)| {
            now - *time < AFTER_A_MISTAKE.0
                && (*was * AFTER_A_MISTAKE.1..*was * SAME_LOAD * SAME_LOAD).contains(&load)
        });
        if self.mistake.is_some() {
            return self.count;
        }
        let has_fallen = load <= self.load_at_change * AFTER_A_FALL.1;
        let wait = if has_fallen { AFTER_A_FALL.0 } else { OTHERWISE };
        self.spare.filter(|(since, _)| now - *since >= wait).map_or(self.count, |(_, most)| most)
    }

    pub fn set(&mut self, count: u32, load: Rps, now: Millis) {
        if count == self.count {
            return;
        }
        let is_undone = count > self.count && load <= self.load_at_change * SAME_LOAD;
        let undone = self.cut.filter(|time| is_undone && now - *time < OTHERWISE);
        let mistake = undone.map(|time| (time, self.load_at_change)).or(self.mistake);
        let cut = (count < self.count).then_some(now);
        *self = Self { count, load_at_change: load, spare: None, cut, mistake };
    }
}
