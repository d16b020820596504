//! What a plan or a replay is asked for.

use tailfit_core::progress::Progress;
use tailfit_core::{Objective, Rps};
use tailfit_inputs::Source;
use tailfit_services::bindings::Policy;

use crate::train::Trainer;
use crate::{ModelCache, Wording};

/// What to plan, apart from the application.
#[derive(Clone)]
pub struct Request<'a> {
    /// The plan must meet all of them. With none, it keeps today's latency.
    pub objectives: &'a [Objective],
    /// The front door's rate. By default it is taken from the input.
    pub rate: Option<Rps>,
    /// Prices, and bounds on pods.
    pub policy: Policy,
    /// The share more CPU to size for. By default there is a margin only for a real cluster.
    pub cpu_margin: Option<f64>,
    /// A trained model, to use in place of training one.
    pub model: Option<Source>,
    /// Where trained models are kept.
    pub cache: &'a dyn ModelCache,
    /// The same seed gives the same result.
    pub seed: u64,
    /// Whether the plan will be applied as a patch, which needs more evidence.
    pub for_patch: bool,
    /// Whether to find what other objectives would cost, which takes a plan for each.
    pub with_cost_curve: bool,
    /// For the sentences in the result.
    pub wording: Wording,
}

impl Request<'_> {
    pub(crate) fn trainer<'a>(&'a self, progress: &'a dyn Progress) -> Trainer<'a> {
        Trainer { objectives: self.objectives, seed: self.seed, cache: Some(self.cache), progress }
    }
}
