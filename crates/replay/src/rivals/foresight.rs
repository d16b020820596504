//! tailfit's solver with perfect knowledge of the future load. No forecast can save more than this.

use tailfit_core::control::{Controller, Decision, Observation, SCRAPE};
use tailfit_core::{Allocation, Millis, Rps};
use tailfit_services::control::Sizer;

use super::decision;
use crate::Load;

/// Queues absorb peaks shorter than this many seconds, so it sizes for the highest mean over that time.
const SMOOTHING: usize = 5;

pub(crate) struct Foresight<'a> {
    pub sizer: Sizer<'a>,
    pub load: &'a Load,
    pub tightness: f64,
}

impl Foresight<'_> {
    /// The allocation for the load from `now` until the next decision takes effect.
    pub fn solve(&mut self, now: Millis) -> Allocation {
        let services = &self.sizer.system.app.services;
        let lead = SCRAPE + services.iter().map(|it| it.startup).fold(Millis::ZERO, Millis::max);
        let rate = |second: u32| self.load.total_at(now + Millis::from_seconds(second.into()));
        let coming: Vec<Rps> = (0..lead.seconds() as u32).map(rate).collect();
        let mean = |rates: &[Rps]| rates.iter().copied().sum::<Rps>() / SMOOTHING as f64;
        let rate = coming.windows(SMOOTHING).map(mean).fold(Rps::ZERO, Rps::max);
        let next = coming.iter().take(SCRAPE.seconds() as usize).copied().sum::<Rps>();
        let rates = [(next / SCRAPE.seconds()).min(rate), rate];
        self.sizer.size_for_peak(rates, &vec![self.tightness; self.sizer.objectives.len()])
    }
}

impl Controller for Foresight<'_> {
    fn decide(&mut self, observation: &Observation) -> Decision {
        decision(self.solve(observation.time))
    }
}
