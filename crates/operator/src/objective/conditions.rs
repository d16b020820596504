//! The conditions of an objective.

use tailfit_core::Millis;
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_k8s::time::timestamp;
use tailfit_services::control::SEASON_HISTORY;

use super::measurements::Measurements;
use super::outcome::Outcome;
use super::target::Ownership;
use crate::crd::{Condition, Verdict};

/// The order matters: the first condition that is False gives the objective's state. `fault` is why
/// some workloads cannot be read.
pub(super) fn conditions(outcome: &Outcome<'_>, fault: Option<&str>) -> Vec<Condition> {
    let ready = match fault {
        Some(fault) => Verdict::no("WorkloadUnreadable", fault),
        None => Verdict::yes("Valid", "The spec is valid, and its workloads can be read."),
    };
    vec![
        ready.named("Ready"),
        metrics_fresh(outcome.measurements).named("MetricsFresh"),
        model_ready(outcome).named("ModelReady"),
        objective_met(outcome.measurements).named("ObjectiveMet"),
        acting(outcome).named("Acting"),
        twin_confirmed(outcome).named("TwinConfirmed"),
        traces_fresh(outcome.measurements).named("TracesFresh"),
        seasonal(outcome).named("Seasonal"),
    ]
}

fn metrics_fresh(Measurements { reading, missing_since, .. }: &Measurements) -> Verdict {
    let Some(since) = missing_since.map(timestamp) else {
        return Verdict::yes("Fresh", "Requests and CPU are measured.");
    };
    let no_cpu = "neither Prometheus nor metrics.k8s.io has the pods' CPU";
    let cause = reading.as_ref().and_then(|it| it.requests.as_ref().err());
    let cause = cause.map_or(no_cpu, String::as_str);
    let message = format!("Metrics have been missing since {since}, so nothing shrinks: {cause}");
    Verdict::no("NoMetrics", message)
}

fn traces_fresh(measurements: &Measurements) -> Verdict {
    let not_needed = "Traces are followed only while tailfit acts on a service.";
    let lost =
        "Without traces, tailfit cannot find a service that is slow for a reason other than load";
    match measurements.reading.as_ref().and_then(|it| it.traces.as_ref()) {
        Some(Ok(_)) => Verdict::yes("Fresh", "Traces are coming in."),
        Some(Err(cause)) => Verdict::no("NoTraces", format!("{lost}: {cause}")),
        None => Verdict::unknown("NotNeeded", not_needed),
    }
}

fn model_ready(Outcome { training, spec, .. }: &Outcome<'_>) -> Verdict {
    let model = training.model().filter(|_| training.has_model_for(&spec.model_key));
    let trained =
        model.map(|it| format!("The model was trained at {}", timestamp(it.bundle.trained)));
    match (trained, &training.fault) {
        (Some(trained), None) => Verdict::yes("Trained", format!("{trained}.")),
        (Some(trained), Some(fault)) => {
            let message = format!("{trained}, and a later training failed: {fault}");
            Verdict::yes("RetrainingFailed", message)
        }
        (None, Some(fault)) => Verdict::no("TrainingFailed", fault),
        (None, None) => Verdict::no("Training", "A model for this spec is being trained."),
    }
}

fn twin_confirmed(outcome: &Outcome<'_>) -> Verdict {
    let check = outcome.training.model().map(|it| it.bundle.twin_check.clone()).unwrap_or_default();
    let unchecked = "The next training compares the twin with the measured latency.";
    let no_cuts =
        "Measurements contradict the twin, so nothing is cut until a later training confirms it.";
    let summary = check.summary.unwrap_or(unchecked.into());
    match check.agrees {
        Some(true) => Verdict::yes("TwinConfirmed", summary),
        Some(false) => Verdict::no("TwinContradicted", format!("{no_cuts} {summary}")),
        None => Verdict::unknown("TwinUnchecked", summary),
    }
}

fn objective_met(measurements: &Measurements) -> Verdict {
    let missed = listed(measurements.missed().map(ToString::to_string));
    let unmeasured = measurements.tails.iter().filter(|(_, tail)| tail.is_none()).map(|(it, _)| it);
    let of_one_api =
        listed(unmeasured.clone().filter(|it| it.target.api.is_some()).map(ToString::to_string));
    if !missed.is_empty() {
        Verdict::no("Missed", format!("The last minute missed {missed}."))
    } else if !of_one_api.is_empty() {
        let why =
            "An objective for one API needs metrics by route, which Istio and Linkerd do not give.";
        Verdict::unknown("Unmeasured", format!("No request was timed for {of_one_api}. {why}"))
    } else if unmeasured.count() > 0 {
        Verdict::unknown("Unmeasured", "No request was timed.")
    } else {
        Verdict::yes("Met", "The last minute met every objective.")
    }
}

fn acting(outcome: &Outcome<'_>) -> Verdict {
    let Outcome { spec, targets, training, .. } = outcome;
    let held = targets.iter().filter_map(|target| match &target.ownership {
        Ownership::Held(reason) => Some((&target.service, reason.clone())),
        _ => outcome.obstacle(target).map(|reason| (&target.service, reason)),
    });
    let names = || targets.iter().map(|it| (it.id, it.service.as_str()));
    let unknown = listed(spec.services.keys().filter(|it| best_match(it, names()).is_none()));
    let acted = listed(targets.iter().filter(|it| it.is_provided_for()).map(|it| &it.service));
    if let Some((_, first)) = held.clone().next() {
        let alike = listed(held.filter(|(_, it)| it.code == first.code).map(|(name, _)| name));
        Verdict::no(&camel_case(first.code), format!("{alike}: {}", first.sentence))
    } else if !unknown.is_empty() && training.has_model_for(&spec.model_key) {
        let known = listed(names().map(|(_, name)| name));
        let known = format!("the traced services with a workload are {known}");
        Verdict::no("UnknownService", format!("spec.services names {unknown}, but {known}."))
    } else if !acted.is_empty() {
        Verdict::yes("Acting", format!("tailfit acts on {acted}."))
    } else {
        Verdict::unknown("Recommending", "No service in the model has a mode other than Recommend.")
    }
}

fn seasonal(outcome: &Outcome<'_>) -> Verdict {
    let history =
        outcome.training.recommender.as_ref().map_or(Millis::ZERO, |it| it.state().history());
    if history >= SEASON_HISTORY {
        let message = "Pods are added ahead of the rises in load that come every day.";
        return Verdict::yes("EnoughHistory", message);
    }
    let [found, needed] = [history, SEASON_HISTORY].map(|it| (it.seconds() / 3600.0) as u32);
    let message = format!(
        "The forecast follows only the recent load. A daily forecast needs {needed} hours of history, and there are {found}."
    );
    Verdict::unknown("TooLittleHistory", message)
}

fn camel_case(code: &str) -> String {
    let capital =
        |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
    code.split('-').filter_map(capital).collect()
}
