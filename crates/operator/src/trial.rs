//! Recent measurements, on which a new model must beat the one in use.

use std::collections::{BTreeMap, VecDeque};

use tailfit_core::{Allocation, Millis, Pods, Rps, stats};
use tailfit_services::Limits;

use crate::knowledge::Opened;

/// One a minute, for an hour.
const KEPT: usize = 60;
const APART: Millis = Millis::from_seconds(55.0);
const FEWEST: usize = 5;

#[derive(Default)]
pub(crate) struct Trial(VecDeque<Case>);

pub(crate) struct Case {
    pub time: Millis,
    pub rate: Rps,
    /// By service, since two models may number them differently.
    pub pods: BTreeMap<String, Pods>,
    /// For each objective.
    pub measured: Vec<Option<Millis>>,
}

impl Trial {
    pub fn record(&mut self, case: Case) {
        if self.0.back().is_none_or(|last| case.time - last.time >= APART)
            && case.measured.iter().any(Option::is_some)
        {
            self.0.push_back(case);
            self.0.drain(..self.0.len().saturating_sub(KEPT));
        }
    }

    /// The median log error, or `None` on too few measurements.
    pub fn error(&self, model: &mut Opened) -> Option<f64> {
        model.system.limits =
            model.knowledge.places.iter().map(|it| it.as_ref().map(|_| Limits::DEFAULT)).collect();
        let (mut sizer, mut errors) = (model.sizer(), Vec::new());
        for case in &self.0 {
            let pods = model.system.app.services.iter().map(|it| case.pods.get(&it.name).copied());
            let expected = sizer.expect(case.rate, &Allocation(pods.collect()));
            let pairs = expected.into_iter().zip(&case.measured);
            errors.extend(
                pairs.filter_map(|(expected, measured)| Some((expected / (*measured)?).ln().abs())),
            );
        }
        errors.retain(|error| error.is_finite());
        stats::quantile(&mut errors, 0.5).filter(|_| errors.len() >= FEWEST)
    }
}
