//! The status of an objective, and the inputs that the log gives for a change.

use serde_json::json;
use tailfit_core::control::{Reason, Tail};
use tailfit_core::{Cores, Millis};
use tailfit_k8s::ownership::claim::Mode;

use super::decision_log::DecisionLog;
use super::outcome::Outcome;
use super::target::{Ownership, Target};
use crate::context::Step;
use crate::crd::{Condition, ServiceStatus, Status};
use crate::events::Event;
use crate::scaler::Applied;
use crate::status::ResourceStatus;

/// Records each service's sizing and hold.
pub(super) fn record_decisions(outcome: &Outcome<'_>, log: &mut DecisionLog, step: &mut Step<'_>) {
    for target in outcome.targets.iter() {
        outcome.sizing(target).into_iter().for_each(|sizing| log.decided(target, sizing, step.now));
        hold(outcome, target).iter().for_each(|reason| log.held(target, reason, step));
    }
}

/// Why a service does not get what is recommended, or what its mode allows.
fn hold(outcome: &Outcome<'_>, target: &Target) -> Option<Reason> {
    let contradicted =
        Reason::new("twin-contradicted", "Not shrinking: measurements contradict the twin.");
    let contradicted = (target.is_contradicted && target.is_modelled).then_some(contradicted);
    match &target.ownership {
        Ownership::Recommending => contradicted,
        Ownership::Held(reason) => Some(reason.clone()),
        Ownership::Shared(other) => {
            let sentence =
                format!("The objective {other} acts on it, and gives it at least this much.");
            Some(Reason::new("shared", sentence))
        }
        Ownership::Managed => {
            let guarded = outcome
                .holds
                .iter()
                .find(|(it, _)| *it == target.id)
                .map(|(_, reason)| reason.clone());
            let ceiling =
                outcome.sizing(target).and_then(|it| target.at_default_ceiling(it.replicas));
            let asks_to_resize = target.policy.mode == Mode::ReplicasAndSize;
            let fixed = target.workload.why_not_resizable().filter(|_| asks_to_resize);
            let fixed = fixed.map(|it| Reason::new("size-fixed", it));
            outcome.obstacle(target).or(guarded).or(ceiling).or(contradicted).or(fixed)
        }
    }
}

/// The status without its conditions.
pub(super) fn status(outcome: &Outcome<'_>, log: &DecisionLog) -> Status {
    let targets = outcome.targets.iter();
    let latency = |(_, tail): &(_, Option<Tail>)| match tail {
        Some(tail) if tail.latency.0.is_finite() => format!("{:.0}ms", tail.latency.0),
        Some(_) => "failing".into(),
        None => "-".into(),
    };
    let requested = targets.clone().map(|it| it.workload.requested()).reduce(|a, b| a + b);
    let recommended = |it: &Target| outcome.recommended_cpu(it).unwrap_or(it.workload.requested());
    let recommended: Cores = targets.clone().map(recommended).sum();
    let services = targets.map(|target| service_status(outcome, log, target));
    let warnings = outcome.training.model().map(|it| it.bundle.warnings.clone());
    let is_decided = outcome.decision.0.iter().any(Option::is_some);
    Status {
        objective: Some(outcome.spec.model_key.objectives.join(",")),
        latency: Some(Vec::from_iter(outcome.measurements.tails.iter().map(latency)).join(",")),
        cpu: requested.map(|it| it.to_string()),
        recommended_cpu: is_decided.then(|| recommended.to_string()),
        services: Some(services.collect()),
        warnings: warnings.filter(|it| !it.is_empty()),
        ..Status::default()
    }
}

fn service_status(outcome: &Outcome<'_>, log: &DecisionLog, target: &Target) -> ServiceStatus {
    let (workload, sizing) = (&target.workload, outcome.sizing(target));
    let memory = outcome.training.model().and_then(|it| it.bundle.memory.get(&target.service));
    ServiceStatus {
        name: target.service.clone(),
        workload: workload.name().to_string(),
        mode: target.policy.mode,
        acting: outcome.acts_on(target),
        replicas: workload.pods.len() as u32,
        pod_cpu: (workload.requested() / workload.pods.len().max(1) as f64).to_string(),
        ready_replicas: Some(workload.ready_pods()),
        pending_replicas: Some(workload.unschedulable.len() as u32).filter(|it| *it > 0),
        recommended_replicas: sizing.map(|it| it.replicas),
        recommended_pod_cpu: sizing.map(|it| it.request.to_string()),
        recommended_memory: memory.map(|it| it.advised.request.quantity()),
        recommended_memory_limit: memory.and_then(|it| it.advised.limit).map(|it| it.quantity()),
        reason: sizing.map(|it| it.reason.code.into()),
        message: sizing.map(|it| it.reason.sentence.to_string()),
        hold: hold(outcome, target).map(|it| it.sentence.into()),
        decisions: log.records(&target.service),
    }
}

/// The Event for a change to the service. The log also gets the inputs that led to the change.
pub(super) fn change_event(
    outcome: &Outcome<'_>,
    target: &Target,
    applied: &Applied,
) -> Option<Event> {
    let (observation, now) = (outcome.observation, outcome.observation.time);
    let latencies = observation.tails.iter().map(|tail| tail.fresh(now).map(|it| it.latency));
    let inputs = observation.services[target.id].as_ref().map(|state| {
        json!({
            "rps": outcome.rate(),
            "failed_share": observation.failed_share.fresh(now),
            "latency_ms": Vec::from_iter(latencies),
            "calls_rps": state.calls.fresh(now),
            "used_cpu": outcome.used_cpu(target),
            "requested_cpu": state.pods.iter().map(|pod| pod.request).sum::<Cores>(),
            "pods": state.pods.len(),
            "ready_pods": state.ready().count(),
        })
    });
    let details = json!({"service": target.service, "mode": target.policy.mode, "inputs": inputs});
    let clamped = Reason::new("bounds", "Its replicas were outside their bounds.");
    applied.event(
        target.scalable(),
        outcome.sizing(target).map_or(&clamped, |it| &it.reason),
        details,
    )
}

impl ResourceStatus for Status {
    const FIGURES_INTERVAL: Millis = Millis::from_seconds(60.0);

    fn conditions(&self) -> &[Condition] {
        self.conditions()
    }

    fn conditions_mut(&mut self) -> &mut [Condition] {
        self.conditions.as_deref_mut().unwrap_or_default()
    }

    fn set_state(&mut self, state: Option<String>, generation: Option<i64>) {
        (self.state, self.observed_generation) = (state, generation);
    }

    fn without_figures(&self) -> impl PartialEq + use<> {
        let mut rest = Self { latency: None, cpu: None, recommended_cpu: None, ..self.clone() };
        let conditions = rest.conditions.iter_mut().flatten();
        conditions.filter(|it| it.name != "Ready").for_each(|it| it.message.clear());
        for service in rest.services.iter_mut().flatten() {
            service.pod_cpu.clear();
            (service.recommended_pod_cpu, service.reason, service.message) = (None, None, None);
        }
        rest
    }
}
