//! The metrics of an objective.

use std::collections::BTreeMap;

use tailfit_core::Millis;

use super::outcome::Outcome;
use super::recommender::ExpectedLatency;
use super::target::Ownership;
use crate::crd::Condition;
use crate::metrics::{self, Sample};

/// `objective` is its `NAMESPACE/NAME`, and `changes` counts the changes to each workload.
pub(super) fn samples(
    objective: &str,
    outcome: &Outcome<'_>,
    predictions: &ExpectedLatency,
    changes: &BTreeMap<String, u32>,
) -> Vec<Sample> {
    let objective = ("objective", objective);
    let mut samples =
        metrics::known(&[objective], [(metrics::RATE, outcome.rate().map(|it| it.0))]);
    let is_current = outcome.training.has_model_for(&outcome.spec.model_key);
    for (at, (target, tail)) in outcome.measurements.tails.iter().enumerate() {
        let predicted = |all: &[Millis]| all.get(at).filter(|_| is_current).map(|it| it.seconds());
        let values = [
            (metrics::LIMIT, Some(target.limit.seconds())),
            (metrics::MEASURED, tail.map(|it| it.latency.seconds())),
            (metrics::PREDICTED, predicted(&predictions.present)),
            (metrics::PREDICTED_IF_RECOMMENDED, predicted(&predictions.recommended)),
        ];
        let name = target.target.to_string();
        samples.extend(metrics::known(&[objective, ("target", &name)], values));
    }
    for target in outcome.targets.iter() {
        let (workload, name) = (&target.workload, &target.workload.deployed.name);
        let should_act = target.ownership != Ownership::Recommending;
        let values = [
            (metrics::REQUESTED_CPU, Some(workload.requested().0)),
            (metrics::RECOMMENDED_CPU, outcome.recommended_cpu(target).map(|it| it.0)),
            (metrics::USED_CPU, outcome.used_cpu(target).map(|it| it.0)),
            (metrics::REPLICAS, Some(workload.pods.len() as f64)),
            (metrics::RECOMMENDED_REPLICAS, outcome.sizing(target).map(|it| it.replicas.into())),
            (metrics::ACTING, should_act.then(|| outcome.acts_on(target).into())),
            (metrics::CHANGES, Some(changes.get(name).copied().unwrap_or(0).into())),
        ];
        samples.extend(metrics::known(&[objective, ("workload", name)], values));
    }
    samples
}

/// A condition that is Unknown has no sample.
pub(super) fn of_conditions(objective: &str, conditions: &[Condition]) -> Vec<Sample> {
    let sample = |it: &Condition| {
        let labels = [("objective", objective), ("condition", &it.name)];
        Some(metrics::CONDITION.at(&labels, it.is_true()?.into()))
    };
    conditions.iter().filter_map(sample).collect()
}
