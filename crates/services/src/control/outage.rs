//! Detects outages, so that the low load during one does not cause a scale-down.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tailfit_core::{Millis, Rps};

/// Load has collapsed when it is under this share of what it was within this time.
const COLLAPSE_SHARE: f64 = 0.35;
const COLLAPSE_WINDOW: Millis = Millis::from_seconds(150.0);
/// Under this rate, load comes and goes by chance.
const LEAST_RATE: Rps = Rps(2.0);
/// The share of failed requests that counts as an outage.
const FAILING: f64 = 0.02;
/// If load stays low for this long and nothing fails, it is accepted as the new normal.
const LONGEST_COLLAPSE: Millis = Millis::from_seconds(600.0);
/// Capacity is kept for this long after an outage, since clients come back all at once.
const HOLD_AFTER_RECOVERY: Millis = Millis::from_seconds(180.0);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outage {
    recent: VecDeque<(Millis, Rps)>,
    /// When load collapsed, and the load before that.
    collapsed: Option<(Millis, Rps)>,
    last_seen: Option<Millis>,
}

impl Outage {
    /// `failed_share` should leave out failures that a lack of CPU explains.
    pub fn observe(&mut self, now: Millis, rate: Rps, failed_share: f64) {
        self.recent.retain(|(time, _)| now - *time <= COLLAPSE_WINDOW);
        let before = self.recent.iter().map(|(_, rate)| *rate).fold(Rps::ZERO, Rps::max);
        self.recent.push_back((now, rate));
        self.collapsed = match self.collapsed {
            Some((since, _)) if now - since > LONGEST_COLLAPSE => {
                self.last_seen = None;
                None
            }
            Some((_, from)) if rate > from * 0.5 => None,
            None if before >= LEAST_RATE && rate < before * COLLAPSE_SHARE => Some((now, before)),
            unchanged => unchanged,
        };
        if self.collapsed.is_some() || failed_share >= FAILING {
            self.last_seen = Some(now);
        }
    }

    /// Whether the last scrape showed an outage. Nothing should be learned from such a scrape.
    pub fn is_on(&self) -> bool {
        self.last_seen.is_some() && self.last_seen == self.recent.back().map(|(time, _)| *time)
    }

    /// Whether capacity is to be kept.
    pub fn holds(&self, now: Millis) -> bool {
        self.last_seen.is_some_and(|seen| now - seen < HOLD_AFTER_RECOVERY)
    }

    /// The load before it collapsed, if it has.
    pub fn load_before(&self) -> Option<Rps> {
        self.collapsed.map(|(_, from)| from)
    }
}
