//! HorizontalPodAutoscalers and KEDA's ScaledObjects.

use serde_json::Value;
use tailfit_core::{Autoscaler, AutoscalerKind, Cores, Deployed};

use super::{Reference, controller, list, quantity_of, replica_count, text};

/// What an HPA aims at when it names no metric.
const DEFAULT_CPU_PERCENT: f64 = 80.0;

/// An autoscaler and the workload that it points at.
pub(super) struct Scaling {
    /// Without its metrics, which mean something only beside the workload.
    autoscaler: Autoscaler,
    target: Reference,
    spec: Value,
}

impl Scaling {
    pub fn parse(object: &Value) -> Result<Self, String> {
        let spec = &object["spec"];
        let (kind, min_field, max_field) = match object["kind"] == "ScaledObject" {
            true => (AutoscalerKind::Keda, "minReplicaCount", "maxReplicaCount"),
            false => (hpa_kind(object), "minReplicas", "maxReplicas"),
        };
        let min_replicas = replica_count(spec, min_field)?.unwrap_or(1).max(1);
        let max_replicas = match replica_count(spec, max_field)? {
            Some(count) => count,
            None if kind == AutoscalerKind::Keda => 100,
            None => return Err(format!("has no {max_field}")),
        };
        if min_replicas > max_replicas {
            return Err(format!(
                "{min_field} ({min_replicas}) is above {max_field} ({max_replicas})"
            ));
        }
        let doubled = 2 * max_replicas;
        let noted =
            replica_count(&object["metadata"]["annotations"], Autoscaler::CEILING_ANNOTATION);
        // A maximum above the noted ceiling is one that the user has set since.
        // Equal bounds pin the replicas on purpose.
        let usual = if min_replicas == max_replicas { max_replicas } else { doubled };
        let ceiling = noted?.filter(|it| *it >= max_replicas).map_or(usual, |it| it.min(doubled));
        let tolerance = quantity_of(&spec["behavior"]["scaleUp"]["tolerance"]);
        Ok(Self {
            autoscaler: Autoscaler {
                name: text(&object["metadata"]["name"]).ok_or("has no metadata.name")?,
                api_version: text(&object["apiVersion"]).unwrap_or_else(|| "autoscaling/v2".into()),
                kind,
                min_replicas,
                max_replicas,
                replica_ceiling: ceiling,
                cpu_target: None,
                stated_cpu_target: None,
                tolerance: tolerance.unwrap_or(Autoscaler::TOLERANCE).min(10.0),
                cpu_metrics: Vec::new(),
                other_metrics: Vec::new(),
            },
            target: Reference::new(object, &spec["scaleTargetRef"])
                .ok_or("has no scaleTargetRef.name")?,
            spec: spec.clone(),
        })
    }

    /// Records this autoscaler on `workload`, if that is its target.
    pub fn claim(&self, workload: &mut Deployed) {
        // KEDA makes an HPA of its own, and would undo a patch to it.
        let keda_owns =
            workload.autoscaler.as_ref().is_some_and(|a| a.kind == AutoscalerKind::Keda);
        if !self.target.names(workload) || keda_owns {
            return;
        }
        let Autoscaler { min_replicas, max_replicas, kind, .. } = self.autoscaler;
        // An HPA leaves a workload at zero alone, but KEDA starts it.
        if workload.replicas > 0 || kind == AutoscalerKind::Keda {
            workload.replicas = workload.replicas.clamp(min_replicas, max_replicas);
        }
        workload.autoscaler = Some(self.of(workload));
    }

    fn of(&self, workload: &Deployed) -> Autoscaler {
        let is_own = |metric: &&Value| {
            let container = &metric["containerResource"];
            metric["resource"]["name"] == "cpu"
                || container["name"] == "cpu" && container["container"] == *workload.main.name
        };
        let (own, others): (Vec<&Value>, Vec<&Value>) =
            list(&self.spec["metrics"]).iter().partition(is_own);
        // Sidecars are taken for idle, so the main container may use their share of the target.
        let size = workload.pods().request.max(Cores(0.001));
        let of_pod = (size + workload.pod.sidecar_cpu()) / size;
        let of_container = workload.main.request.map_or(1.0, |request| request / size);
        let percent = |source: &Value| source["target"]["averageUtilization"].as_f64();
        let stated = |metric: &&Value| {
            let whole = percent(&metric["resource"]).map(|it| (it, of_pod));
            let own = percent(&metric["containerResource"]).map(|it| (it, of_container));
            let mut sources = [&metric["resource"], &metric["containerResource"]].into_iter();
            let amount = sources.find_map(|it| quantity_of(&it["target"]["averageValue"]));
            whole.or(own).or(amount.map(|cores| (100.0 * cores / size.0, 1.0)))
        };
        let is_default =
            self.autoscaler.kind != AutoscalerKind::Keda && own.is_empty() && others.is_empty();
        let default = self.spec["targetCPUUtilizationPercentage"].as_f64();
        let default = is_default.then(|| (default.unwrap_or(DEFAULT_CPU_PERCENT), of_pod));
        let targets = own.iter().filter_map(stated).chain(default).filter(|it| it.0 > 0.0);
        let first_to_act = targets.min_by(|a, b| (a.0 * a.1).total_cmp(&(b.0 * b.1)));
        Autoscaler {
            cpu_target: first_to_act.map(|(percent, factor)| percent * factor / 100.0),
            stated_cpu_target: first_to_act.map(|(percent, _)| percent / 100.0),
            cpu_metrics: own.iter().map(|metric| metric.to_string()).collect(),
            other_metrics: others.iter().map(|metric| metric.to_string()).collect(),
            ..self.autoscaler.clone()
        }
    }
}

fn hpa_kind(object: &Value) -> AutoscalerKind {
    let cannot_grow = object["spec"]["behavior"]["scaleUp"]["selectPolicy"] == "Disabled";
    match (controller(object), object["apiVersion"].as_str()) {
        (Some("ScaledObject"), _) => AutoscalerKind::Keda,
        (Some(_), _) | (_, Some("autoscaling/v2beta1")) => AutoscalerKind::OtherHpa,
        _ if cannot_grow => AutoscalerKind::OtherHpa,
        (_, Some("autoscaling/v1")) => AutoscalerKind::HpaV1,
        _ => AutoscalerKind::HpaV2,
    }
}
