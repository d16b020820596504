//! The last decision for each service: the controller's sizing or a fallback, raised for the other
//! objectives that share the workload and for pods that are about to fail.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use tailfit_core::control::{Decision, Observation, Reason, ServiceState, Sizing};
use tailfit_core::prose::listed;
use tailfit_core::{Cores, Millis};
use tailfit_inputs::quantity;
use tailfit_k8s::ownership::claim::Mode;

use super::ownership::SCALED_TO_ZERO;
use super::target::{Target, Targets};
use crate::crd::{ObjectiveObject, status_of};

/// Without a model, pods are added once they use more than this share of their request.
const FALLBACK_TRIGGER: f64 = 0.85;
/// Enough pods are then added to bring their use down to this share.
const FALLBACK_TARGET: f64 = 0.7;
/// A pod that has been ready for less time may still use extra CPU to start, so it is not counted.
const WARM_AFTER: Millis = Millis::from_seconds(60.0);

/// Both maps are by service.
#[derive(Default)]
pub(super) struct Sizings {
    last: BTreeMap<String, Sizing>,
    /// The replicas that were needed before failing pods got replacements. A later decision may include
    /// the replacements, and adding replacements on top of that would grow the service without end.
    before_replacements: BTreeMap<String, u32>,
}

impl Sizings {
    /// Keeps the controller's `decision`, and fills in the services that it does not size.
    pub fn update(&mut self, targets: &Targets, decision: &Decision, observation: &Observation) {
        let sizing = |target: &Target| {
            let sizing = if target.is_off() {
                let reason = Reason::new("scaled-to-zero", SCALED_TO_ZERO);
                Sizing { replicas: 0, request: target.workload.template().request, reason }
            } else {
                let state =
                    observation.services[target.id].as_ref().filter(|_| target.is_managed());
                let decided = decision.0.get(target.id).cloned().flatten();
                decided.or_else(|| Some(fallback(state?, observation.time)))?
            };
            Some((target.service.clone(), sizing))
        };
        self.last = targets.iter().filter_map(sizing).collect();
    }

    /// `others` are the other objectives of the namespace, and `failing_pods` holds UIDs.
    pub fn decision(
        &mut self,
        targets: &Targets,
        others: &[&ObjectiveObject],
        failing_pods: &BTreeSet<String>,
    ) -> Decision {
        let sizing = |target: &Option<Target>| {
            let target = target.as_ref()?;
            let own = self.last.get(&target.service)?.clone();
            if !target.is_managed() {
                return Some(own);
            } else if own.replicas == 0 {
                // The workload was at zero replicas when this was decided, and has been started since.
                return None;
            }
            let shared = others.iter().fold(own, |sizing, other| raised_for(other, target, sizing));
            let is_failing = |uid: String| failing_pods.contains(&uid);
            let failing =
                target.workload.pods.iter().filter(|it| it.object.uid().is_some_and(is_failing));
            let mut sizing =
                self.with_replacements(target, shared, failing.map(|it| it.name()).collect());
            // While all running pods are needed, the Pending ones stay, since a node may come for them.
            if target.room_limit.as_ref().is_some_and(|it| sizing.replicas >= it.usable) {
                sizing.replicas = sizing.replicas.max(target.asked_replicas());
            }
            Some(sizing)
        };
        Decision(targets.0.iter().map(sizing).collect())
    }

    /// Adds a replacement for each `failing` pod, so that the replacement runs before the pod fails.
    fn with_replacements(&mut self, target: &Target, own: Sizing, failing: Vec<&str>) -> Sizing {
        if failing.is_empty() {
            self.before_replacements.remove(&target.service);
            return own;
        }
        let needed = self.before_replacements.entry(target.service.clone()).or_insert(own.replicas);
        let raised = |pods: u32| pods + pods.min(failing.len() as u32);
        if !(*needed..=raised(*needed)).contains(&own.replicas) {
            *needed = own.replicas;
        }
        let replicas = raised(*needed).min(target.limits().max_replicas);
        let sentence =
            format!("{} may soon fail, so a replacement runs beside each.", listed(failing));
        let reason = Reason::new("pod-failing", sentence);
        if replicas > own.replicas { Sizing { replicas, reason, ..own } } else { own }
    }
}

/// A managed workload that no model knows grows as it would under an HPA, and never shrinks.
fn fallback(state: &ServiceState, now: Millis) -> Sizing {
    let largest = state.pods.iter().map(|pod| pod.request).reduce(Cores::max);
    let request = largest.unwrap_or(state.template.request);
    let warm = state.pods.iter().filter(|pod| pod.is_ready_for(WARM_AFTER, now));
    let used: Vec<Cores> = warm.filter_map(|pod| pod.used.fresh(now).copied()).collect();
    let full_pods = used.iter().copied().sum::<Cores>() / request;
    let is_busy = full_pods > FALLBACK_TRIGGER * used.len() as f64;
    let needed = if is_busy { (full_pods / FALLBACK_TARGET).ceil() as u32 } else { 0 };
    let sentence =
        "No model covers it, so it keeps its pods, and gets more when their CPU use is high.";
    let replicas = needed.max(state.template.replicas);
    Sizing { replicas, request, reason: Reason::new("no-model", sentence) }
}

/// `own`, raised to what the `other` objective needs of the same workload. Objectives read each
/// other's needs from their status, so they may have different operators.
fn raised_for(other: &ObjectiveObject, target: &Target, own: Sizing) -> Sizing {
    let workload = target.workload.name().to_string();
    let need = || {
        // An objective that only recommends changes nothing, not even through another objective.
        let mut services = status_of(other).services().iter();
        let service = services.find(|it| it.workload == workload && it.mode != Mode::Recommend)?;
        let request = Cores(quantity::parse(service.recommended_pod_cpu.as_deref()?)?);
        Some((service.recommended_replicas?, Cores::from_millicores(request.millicores())))
    };
    let Some((replicas, request)) = need() else { return own };
    let size = own.request.max(request.min(target.limits().max_cpu));
    let replicas =
        own.replicas.max(replicas).max((request * f64::from(replicas) / size - 1e-9).ceil() as u32);
    if replicas == own.replicas && size == own.request {
        return own;
    }
    let sentence = format!("The objective {} shares it, and needs this much.", other.name_any());
    Sizing { replicas, request: size, reason: Reason::new("shared", sentence) }
}
