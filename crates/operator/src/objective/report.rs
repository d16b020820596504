//! The status of an objective, and the inputs that the log gives for a change.

use serde_json::{Value, json};
use tailfit_core::control::{Reason, Tail};
use tailfit_core::{Cores, Millis, ServiceId};
use tailfit_k8s::ownership::claim::Mode;

use super::decision_log::DecisionLog;
use super::outcome::Outcome;
use super::target::{Ownership, Target};
use crate::crd::{Condition, ServiceStatus, Status};
use crate::status::ResourceStatus;

/// Why a service does not get what is recommended, or what its mode allows.
pub(super) fn hold(outcome: &Outcome<'_>, id: ServiceId, target: &Target) -> Option<Reason> {
    let contradicted = (target.is_contradicted && target.is_modelled).then(|| {
        Reason::new("twin-contradicted", "Not shrinking: measurements contradict the twin.")
    });
    match &target.ownership {
        Ownership::Recommending => contradicted,
        Ownership::Held(reason) => Some(reason.clone()),
        Ownership::Shared(other) => Some(Reason::new(
            "shared",
            format!("The objective {other} acts on it, and gives it at least this much."),
        )),
        Ownership::Managed => {
            let guarded =
                outcome.holds.iter().find(|(it, _)| *it == id).map(|(_, reason)| reason.clone());
            let ceiling = outcome.sizing(id).and_then(|it| target.at_default_ceiling(it.replicas));
            let fixed = target
                .workload
                .why_not_resizable()
                .filter(|_| target.policy.mode == Mode::ReplicasAndSize);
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
    let requested = targets.clone().map(|(_, it)| it.workload.requested()).reduce(|a, b| a + b);
    let recommended = targets
        .clone()
        .map(|(id, it)| outcome.recommended_cpu(id).unwrap_or(it.workload.requested()));
    let is_decided = outcome.decision.0.iter().any(Option::is_some);
    Status {
        objective: Some(outcome.spec.model_key.objectives.join(",")),
        latency: Some(Vec::from_iter(outcome.measurements.tails.iter().map(latency)).join(",")),
        cpu: requested.map(|it| it.to_string()),
        recommended_cpu: is_decided.then(|| recommended.sum::<Cores>().to_string()),
        services: Some(
            targets.map(|(id, target)| service_status(outcome, log, id, target)).collect(),
        ),
        warnings: outcome
            .training
            .model()
            .map(|it| it.bundle.warnings.clone())
            .filter(|it| !it.is_empty()),
        ..Status::default()
    }
}

fn service_status(
    outcome: &Outcome<'_>,
    log: &DecisionLog,
    id: ServiceId,
    target: &Target,
) -> ServiceStatus {
    let (workload, sizing) = (&target.workload, outcome.sizing(id));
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
        reason: sizing.map(|it| it.reason.code.into()),
        message: sizing.map(|it| it.reason.sentence.to_string()),
        hold: hold(outcome, id, target).map(|it| it.sentence.into()),
        decisions: log.records(&target.service),
    }
}

/// What a change to the service rests on.
pub(super) fn change_details(outcome: &Outcome<'_>, id: ServiceId, target: &Target) -> Value {
    let (observation, now) = (outcome.observation, outcome.observation.time);
    let latencies = observation.tails.iter().map(|tail| tail.fresh(now).map(|it| it.latency));
    let inputs = observation.services[id].as_ref().map(|state| {
        json!({
            "rps": outcome.rate(),
            "failed_share": observation.failed_share.fresh(now),
            "latency_ms": Vec::from_iter(latencies),
            "calls_rps": state.calls.fresh(now),
            "used_cpu": outcome.used_cpu(id),
            "requested_cpu": state.pods.iter().map(|pod| pod.request).sum::<Cores>(),
            "pods": state.pods.len(),
            "ready_pods": state.ready().count(),
        })
    });
    json!({"service": target.service, "mode": target.policy.mode, "inputs": inputs})
}

impl ResourceStatus for Status {
    const FIGURES_INTERVAL: Millis = Millis::from_seconds(60.0);

    fn conditions(&self) -> &[Condition] {
        self.conditions()
    }

    fn set_conditions(
        &mut self,
        conditions: Vec<Condition>,
        state: Option<String>,
        generation: Option<i64>,
    ) {
        (self.conditions, self.state, self.observed_generation) =
            (Some(conditions), state, generation);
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
