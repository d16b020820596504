//! The loads that a model was trained on. No network is shown a load beyond them.

use serde::{Deserialize, Serialize};
use tailfit_core::Rps;

use super::{Loads, Row};

const LEAST_LOAD: Rps = Rps(1e-9);

/// The least and the most calls to all services together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LoadRange(Rps, Rps);

fn total(loads: &Loads) -> Rps {
    loads.iter().flatten().map(|load| load.rps).sum::<Rps>().max(LEAST_LOAD)
}

impl LoadRange {
    pub fn of(rows: &[Row]) -> Self {
        let totals = || rows.iter().map(|row| total(&row.loads));
        Self(totals().fold(Rps(f64::MAX), Rps::min), totals().fold(LEAST_LOAD, Rps::max))
    }

    /// The factor that moves `loads` to the nearest point of the range.
    pub fn factor(self, loads: &Loads) -> f64 {
        total(loads).max(self.0).min(self.1) / total(loads)
    }

    /// The logarithm of the ratio of that nearest point to the middle of the range.
    pub fn level(self, loads: &Loads) -> f64 {
        (total(loads) * self.factor(loads) / ((self.0 + self.1) / 2.0)).ln().max(-3.0)
    }
}
