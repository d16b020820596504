//! HorizontalPodAutoscalers and KEDA's ScaledObjects.

use serde_json::Value;
use tailfit_core::{Autoscaler, AutoscalerKind, Deployed};

use super::{list, may_share_namespace, replica_count, text};

/// What an HPA aims at when it names no metric.
const DEFAULT_CPU_PERCENT: f64 = 80.0;

/// An autoscaler and the workload that it points at.
pub(super) struct Scaling {
    autoscaler: Autoscaler,
    namespace: Option<String>,
    target_kind: String,
    target_name: String,
}

impl Scaling {
    /// Records this autoscaler on `workload`, if that is its target.
    pub fn claim(&self, workload: &mut Deployed) {
        let same_namespace = may_share_namespace(&self.namespace, workload);
        let is_target = workload.kind == self.target_kind && workload.name == self.target_name;
        // KEDA makes an HPA of its own, and would undo a patch to it.
        let keda_owns =
            workload.autoscaler.as_ref().is_some_and(|a| a.kind == AutoscalerKind::Keda);
        if same_namespace && is_target && !keda_owns {
            let Autoscaler { min_replicas, max_replicas, .. } = self.autoscaler;
            workload.replicas = workload.replicas.clamp(min_replicas, max_replicas);
            workload.autoscaler = Some(self.autoscaler.clone());
        }
    }
}

pub(super) fn parse(object: &Value) -> Result<Scaling, String> {
    let spec = &object["spec"];
    let (kind, min_field, max_field) = match object["apiVersion"].as_str() {
        _ if object["kind"] == "ScaledObject" => {
            (AutoscalerKind::Keda, "minReplicaCount", "maxReplicaCount")
        }
        Some("autoscaling/v1") => (AutoscalerKind::HpaV1, "minReplicas", "maxReplicas"),
        _ => (AutoscalerKind::HpaV2, "minReplicas", "maxReplicas"),
    };
    let min_replicas = replica_count(spec, min_field)?.unwrap_or(1).max(1);
    let max_replicas = match replica_count(spec, max_field)? {
        Some(count) => count,
        None if kind == AutoscalerKind::Keda => 100,
        None => return Err(format!("has no {max_field}")),
    };
    if min_replicas > max_replicas {
        return Err(format!("{min_field} ({min_replicas}) is above {max_field} ({max_replicas})"));
    }

    let (cpu, others): (Vec<&Value>, Vec<&Value>) =
        list(&spec["metrics"]).iter().partition(|metric| cpu_source(metric).is_some());
    let percent = match cpu.first().and_then(|metric| cpu_source(metric)) {
        Some(source) => source["target"]["averageUtilization"].as_f64(),
        None if kind == AutoscalerKind::Keda || !others.is_empty() => None,
        None => spec["targetCPUUtilizationPercentage"].as_f64().or(Some(DEFAULT_CPU_PERCENT)),
    };
    let target = &spec["scaleTargetRef"];
    Ok(Scaling {
        autoscaler: Autoscaler {
            name: text(&object["metadata"]["name"]).ok_or("has no metadata.name")?,
            kind,
            min_replicas,
            max_replicas,
            cpu_target: percent.filter(|percent| *percent > 0.0).map(|percent| percent / 100.0),
            other_metrics: others.iter().map(|metric| metric.to_string()).collect(),
        },
        namespace: text(&object["metadata"]["namespace"]),
        target_kind: text(&target["kind"]).unwrap_or_else(|| "Deployment".into()),
        target_name: text(&target["name"]).ok_or("has no scaleTargetRef.name")?,
    })
}

fn cpu_source(metric: &Value) -> Option<&Value> {
    [&metric["resource"], &metric["containerResource"]].into_iter().find(|it| it["name"] == "cpu")
}
