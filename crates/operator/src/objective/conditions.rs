//! The conditions of an objective.

use tailfit_core::Millis;
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_k8s::time::timestamp;
use tailfit_services::control::SEASON_HISTORY;

use super::measurements::Measurements;
use super::outcome::Outcome;
use super::target::Ownership;
use crate::crd::Condition;

/// A condition's status, reason and message. With no status, it is Unknown.
type Verdict = (Option<bool>, &'static str, String);

/// The first that is False gives the objective's state.
pub(super) fn conditions(outcome: &Outcome<'_>) -> Vec<Condition> {
    let named =
        |name, (status, reason, message): Verdict| Condition::new(name, status, reason, message);
    let ready = match outcome.fault {
        Some(fault) => (Some(false), "WorkloadUnreadable", fault.into()),
        None => (Some(true), "Valid", "The spec is valid, and its workloads can be read.".into()),
    };
    vec![
        named("Ready", ready),
        named("MetricsFresh", metrics_fresh(outcome.measurements)),
        named("ModelReady", model_ready(outcome)),
        named("ObjectiveMet", objective_met(outcome.measurements)),
        acting(outcome),
        named("TwinConfirmed", twin_confirmed(outcome)),
        named("TracesFresh", traces_fresh(outcome.measurements)),
        named("Seasonal", seasonal(outcome)),
    ]
}

fn metrics_fresh(Measurements { reading, missing_since, .. }: &Measurements) -> Verdict {
    let Some(since) = missing_since.map(timestamp) else {
        return (Some(true), "Fresh", "Requests and CPU are measured.".into());
    };
    let cause = reading.as_ref().and_then(|it| it.requests.as_ref().err());
    let cause =
        cause.map_or("neither Prometheus nor metrics.k8s.io has the pods' CPU", String::as_str);
    (
        Some(false),
        "NoMetrics",
        format!("Metrics have been missing since {since}, so nothing shrinks: {cause}"),
    )
}

fn traces_fresh(measurements: &Measurements) -> Verdict {
    match measurements.reading.as_ref().and_then(|it| it.own_times.as_ref()) {
        Some(Ok(_)) => (Some(true), "Fresh", "Traces are coming in.".into()),
        Some(Err(cause)) => {
            let lost = "Without traces, tailfit cannot find a service that is slow for a reason other than load";
            (Some(false), "NoTraces", format!("{lost}: {cause}"))
        }
        None => {
            (None, "NotNeeded", "Traces are followed only while tailfit acts on a service.".into())
        }
    }
}

fn model_ready(Outcome { training, spec, .. }: &Outcome<'_>) -> Verdict {
    let model = training.model().filter(|_| training.has_model_for(&spec.model_key));
    let trained =
        model.map(|it| format!("The model was trained at {}", timestamp(it.bundle.trained)));
    match (trained, &training.fault) {
        (Some(trained), None) => (Some(true), "Trained", format!("{trained}.")),
        (Some(trained), Some(fault)) => (
            Some(true),
            "RetrainingFailed",
            format!("{trained}, and a later training failed: {fault}"),
        ),
        (None, Some(fault)) => (Some(false), "TrainingFailed", fault.clone()),
        (None, None) => (Some(false), "Training", "A model for this spec is being trained.".into()),
    }
}

fn twin_confirmed(outcome: &Outcome<'_>) -> Verdict {
    let check = outcome.training.model().map(|it| it.bundle.twin_check.clone()).unwrap_or_default();
    let summary = check
        .summary
        .unwrap_or("The next training compares the twin with the measured latency.".into());
    match check.agrees {
        Some(true) => (Some(true), "TwinConfirmed", summary),
        Some(false) => {
            let message = format!(
                "Measurements contradict the twin, so nothing is cut until a later training confirms it. {summary}"
            );
            (Some(false), "TwinContradicted", message)
        }
        None => (None, "TwinUnchecked", summary),
    }
}

fn objective_met(measurements: &Measurements) -> Verdict {
    let missed = listed(measurements.missed().map(ToString::to_string));
    let unmeasured = measurements.tails.iter().filter(|(_, tail)| tail.is_none()).map(|(it, _)| it);
    let of_one_api =
        listed(unmeasured.clone().filter(|it| it.target.api.is_some()).map(ToString::to_string));
    if !missed.is_empty() {
        (Some(false), "Missed", format!("The last minute missed {missed}."))
    } else if !of_one_api.is_empty() {
        let why =
            "An objective for one API needs metrics by route, which Istio and Linkerd do not give.";
        (None, "Unmeasured", format!("No request was timed for {of_one_api}. {why}"))
    } else if unmeasured.count() > 0 {
        (None, "Unmeasured", "No request was timed.".into())
    } else {
        (Some(true), "Met", "The last minute met every objective.".into())
    }
}

fn acting(outcome: &Outcome<'_>) -> Condition {
    let Outcome { spec, targets, training, .. } = outcome;
    let held = targets.iter().filter_map(|(_, target)| match &target.ownership {
        Ownership::Held(reason) => Some((&target.service, reason.clone())),
        _ => outcome.obstacle(target).map(|reason| (&target.service, reason)),
    });
    let names = || targets.iter().map(|(id, target)| (id, target.service.as_str()));
    let unknown = listed(spec.services.keys().filter(|it| best_match(it, names()).is_none()));
    let acted =
        listed(targets.iter().filter(|(_, it)| it.is_provided_for()).map(|(_, it)| &it.service));
    let (status, reason, message) = if let Some((_, first)) = held.clone().next() {
        let alike =
            listed(held.filter(|(_, it)| it.code == first.code).map(|(service, _)| service));
        (Some(false), camel_case(first.code), format!("{alike}: {}", first.sentence))
    } else if !unknown.is_empty() && training.has_model_for(&spec.model_key) {
        let known = listed(names().map(|(_, name)| name));
        let message = format!(
            "spec.services names {unknown}, but the traced services with a workload are {known}."
        );
        (Some(false), "UnknownService".into(), message)
    } else if !acted.is_empty() {
        (Some(true), "Acting".into(), format!("tailfit acts on {acted}."))
    } else {
        (
            None,
            "Recommending".into(),
            "No service in the model has a mode other than Recommend.".into(),
        )
    };
    Condition::new("Acting", status, &reason, message)
}

fn seasonal(outcome: &Outcome<'_>) -> Verdict {
    let history =
        outcome.training.recommender.as_ref().map_or(Millis::ZERO, |it| it.state().history());
    if history >= SEASON_HISTORY {
        return (
            Some(true),
            "EnoughHistory",
            "Pods are added ahead of the rises in load that come every day.".into(),
        );
    }
    let [found, needed] = [history, SEASON_HISTORY].map(|it| (it.seconds() / 3600.0) as u32);
    let message = format!(
        "The forecast follows only the recent load. A daily forecast needs {needed} hours of history, and there are {found}."
    );
    (None, "TooLittleHistory", message)
}

fn camel_case(code: &str) -> String {
    let capital =
        |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
    code.split('-').filter_map(capital).collect()
}
