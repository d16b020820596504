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
        let is_due = self.0.back().is_none_or(|last| point.time - last.time >= INTERVAL);
        if is_due && point.measured.iter().any(Option::is_some) {
            self.0.push_back(point);
            self.0.drain(..self.0.len().saturating_sub(MAX_POINTS));
        }
    }

    /// Whether the `new` model predicts these measurements better, and a sentence that says why.
    pub fn compare(&self, new: &mut LoadedModel, old: &mut LoadedModel) -> (bool, String) {
        let Some((new, old)) = self.error(new).zip(self.error(old)) else {
            return (
                false,
                "There are too few recent measurements to judge the new model on.".into(),
            );
        };
        let [new_error, old_error] = [new, old].map(|it| 100.0 * it.exp_m1());
        let sentence = format!(
            "The new model is {new_error:.1}% off on recent measurements, and the old one {old_error:.1}%."
        );
        (new < old, sentence)
    }

    /// The median log error, or `None` if there are too few measurements.
    fn error(&self, model: &mut LoadedModel) -> Option<f64> {
        model.system.limits =
            model.bundle.workloads.iter().map(|it| it.as_ref().map(|_| Limits::DEFAULT)).collect();
        let (mut sizer, mut errors) = (model.sizer(), Vec::new());
        for point in &self.0 {
            let pods = model.system.app.services.iter().map(|it| point.pods.get(&it.name).copied());
            let expected = sizer.expect(point.rate, &Allocation(pods.collect()));
            let pairs = expected.into_iter().zip(&point.measured);
            let ratios = pairs.filter_map(|(expected, measured)| Some(expected / (*measured)?));
            errors.extend(ratios.map(|it| it.ln().abs()));
        }
        errors.retain(|error| error.is_finite());
        stats::quantile(&mut errors, 0.5).filter(|_| errors.len() >= MIN_ERRORS)
    }
}
