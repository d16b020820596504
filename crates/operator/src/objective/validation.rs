//! The validation set: recent measurements, on which a new model must beat the one in use.

use std::collections::{BTreeMap, VecDeque};

use tailfit_core::{Allocation, Millis, Pods, Rps, stats};
use tailfit_services::Limits;

use crate::model_bundle::LoadedModel;

/// It keeps one point a minute, for an hour.
const MAX_POINTS: usize = 60;
const INTERVAL: Millis = Millis::from_seconds(55.0);
const MIN_ERRORS: usize = 5;

#[derive(Default)]
pub(super) struct ValidationSet(VecDeque<ValidationPoint>);

pub(super) struct ValidationPoint {
    pub time: Millis,
    pub rate: Rps,
    /// By service, since two models may number them differently.
    pub pods: BTreeMap<String, Pods>,
    /// For each objective.
    pub measured: Vec<Option<Millis>>,
}

impl ValidationSet {
    pub fn record(&mut self, point: ValidationPoint) {
        if self.0.back().is_none_or(|last| point.time - last.time >= INTERVAL)
            && point.measured.iter().any(Option::is_some)
        {
            self.0.push_back(point);
            self.0.drain(..self.0.len().saturating_sub(MAX_POINTS));
        }
    }

    /// The median log error, or `None` if there are too few measurements.
    pub fn error(&self, model: &mut LoadedModel) -> Option<f64> {
        model.system.limits =
            model.bundle.workloads.iter().map(|it| it.as_ref().map(|_| Limits::DEFAULT)).collect();
        let (mut sizer, mut errors) = (model.sizer(), Vec::new());
        for point in &self.0 {
            let pods = model.system.app.services.iter().map(|it| point.pods.get(&it.name).copied());
            let expected = sizer.expect(point.rate, &Allocation(pods.collect()));
            let pairs = expected.into_iter().zip(&point.measured);
            errors.extend(
                pairs.filter_map(|(expected, measured)| Some((expected / (*measured)?).ln().abs())),
            );
        }
        errors.retain(|error| error.is_finite());
        stats::quantile(&mut errors, 0.5).filter(|_| errors.len() >= MIN_ERRORS)
    }
}
