//! What the solver is asked to provide for in one service.

use tailfit_core::Rps;

use crate::Limits;

/// One service's load and limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    /// The front-door rate that would give it that load, if the application were as recorded.
    pub rate: Rps,
    /// The rate that its requests must cover if its pods may burst. Bursts then take the rest of `rate`.
    pub mean: Rps,
    /// Its limits.
    pub limits: Limits,
}

impl Demand {
    /// A load that does not vary.
    pub fn steady(rate: Rps, limits: Limits) -> Self {
        Self { rate, mean: rate, limits }
    }

    /// The same with this many times the load.
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self { rate: self.rate * factor, mean: self.mean * factor, ..self }
    }
}
