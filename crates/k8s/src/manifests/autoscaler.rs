//! HorizontalPodAutoscalers and KEDA's ScaledObjects.

use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HorizontalPodAutoscaler, MetricSpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{NotUsed, Object};
use serde::Deserialize;
use serde_json::{Value, json};
use tailfit_core::{Autoscaler, AutoscalerKind, Cores, Deployed, SelectPolicy};

use super::decode::{self, decode};
use super::fields::{Reference, controller_kind, entry, replica_count};
use super::hpa_behavior;
use crate::quantity::amount;

/// The target of an HPA that names no metric.
const DEFAULT_CPU_PERCENT: f64 = 80.0;
const DEFAULT_API_VERSION: &str = "autoscaling/v2";
const KEDA_DEFAULT_MAX_REPLICAS: i32 = 100;

/// An autoscaler and the workload that it scales.
pub struct Scaler {
    /// Its targets and metrics are still empty, because they depend on the workload's containers.
    autoscaler: Autoscaler,
    target: Reference,
    /// Each with its JSON, which a patch must repeat.
    metrics: Vec<(MetricSpec, String)>,
    /// The target that applies when `metrics` is empty.
    default_cpu_percent: f64,
}

/// The parts of an HPA's `spec` in a file that the type of `autoscaling/v2` would lose.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct HpaSpecAsWritten {
    metrics: Vec<Value>,
    #[serde(rename = "targetCPUUtilizationPercentage")]
    v1_cpu_percent: Option<f64>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaledObjectSpec {
    scale_target_ref: CrossVersionObjectReference,
    min_replica_count: Option<i32>,
    max_replica_count: Option<i32>,
}

fn api_version(document: &Value) -> &str {
    document["apiVersion"].as_str().unwrap_or(DEFAULT_API_VERSION)
}

impl Scaler {
    pub fn from_hpa(hpa: &HorizontalPodAutoscaler) -> Result<Self, String> {
        let spec = hpa.spec.clone().filter(|it| it.max_replicas != 0);
        let spec = spec.ok_or("has no maxReplicas above 0")?;
        let behavior = spec.behavior.as_ref().map(hpa_behavior::read).transpose()?;
        let can_grow = behavior.as_ref().is_none_or(|it| it.up.select != SelectPolicy::Disabled);
        let kind = match controller_kind(&hpa.metadata) {
            Some("ScaledObject") => AutoscalerKind::Keda,
            None if can_grow => AutoscalerKind::HpaV2,
            _ => AutoscalerKind::OtherHpa,
        };
        let (min, max) =
            (("minReplicas", spec.min_replicas.unwrap_or(1)), ("maxReplicas", spec.max_replicas));
        let mut scaler = Self::new(&hpa.metadata, kind, &spec.scale_target_ref, min, max)?;
        scaler.autoscaler.behavior = behavior;
        let with_json = |metric: &MetricSpec| (metric.clone(), json!(metric).to_string());
        scaler.metrics = spec.metrics.iter().flatten().map(with_json).collect();
        Ok(scaler)
    }

    /// Reads an HPA of any API version from a file.
    pub fn from_hpa_document(document: &Value) -> Result<Self, String> {
        let mut scaler = Self::from_hpa(&decode(document, &decode::HPA)?)?;
        let written: Object<HpaSpecAsWritten, NotUsed> = decode(document, &decode::HPA_AS_WRITTEN)?;
        for ((_, json), metric) in scaler.metrics.iter_mut().zip(&written.spec.metrics) {
            *json = metric.to_string();
        }
        scaler.default_cpu_percent = written.spec.v1_cpu_percent.unwrap_or(DEFAULT_CPU_PERCENT);
        scaler.autoscaler.api_version = api_version(document).into();
        scaler.autoscaler.kind = match (scaler.autoscaler.kind, api_version(document)) {
            (AutoscalerKind::HpaV2, "autoscaling/v1") => AutoscalerKind::HpaV1,
            (AutoscalerKind::HpaV2, "autoscaling/v2beta1") => AutoscalerKind::OtherHpa,
            (kind, _) => kind,
        };
        Ok(scaler)
    }

    pub fn from_scaled_object(document: &Value) -> Result<Self, String> {
        let Object::<ScaledObjectSpec, NotUsed> { metadata, spec, .. } =
            decode(document, &decode::SCALED_OBJECT)?;
        let min = ("minReplicaCount", spec.min_replica_count.unwrap_or(1));
        let max = ("maxReplicaCount", spec.max_replica_count.unwrap_or(KEDA_DEFAULT_MAX_REPLICAS));
        let mut scaler =
            Self::new(&metadata, AutoscalerKind::Keda, &spec.scale_target_ref, min, max)?;
        scaler.autoscaler.api_version = api_version(document).into();
        Ok(scaler)
    }

    fn new(
        metadata: &ObjectMeta,
        kind: AutoscalerKind,
        target: &CrossVersionObjectReference,
        (min_field, min): (&str, i32),
        (max_field, max): (&str, i32),
    ) -> Result<Self, String> {
        let (min, max) = (replica_count(min_field, min)?.max(1), replica_count(max_field, max)?);
        if min > max {
            return Err(format!("{min_field} ({min}) is above {max_field} ({max})"));
        }
        let key = Autoscaler::CEILING_ANNOTATION;
        let noted =
            entry(&metadata.annotations, key).map(|it| replica_count(key, it)).transpose()?;
        let replica_ceiling = match noted {
            // If the maximum is above the annotation, the user has raised it since.
            Some(noted) if noted >= max => noted.min(2 * max),
            // Equal bounds pin the replicas on purpose.
            _ if min == max => max,
            _ => 2 * max,
        };
        Ok(Self {
            autoscaler: Autoscaler {
                name: metadata.name.clone().ok_or("has no metadata.name")?,
                api_version: DEFAULT_API_VERSION.into(),
                kind,
                min_replicas: min,
                max_replicas: max,
                replica_ceiling,
                cpu_target: None,
                stated_cpu_target: None,
                behavior: None,
                cpu_metrics: Vec::new(),
                other_metrics: Vec::new(),
                counts_sidecars: false,
                scales_on_sidecars: Vec::new(),
                scales_on_memory: false,
            },
            target: Reference::new(metadata, target).ok_or("has no scaleTargetRef.name")?,
            metrics: Vec::new(),
            default_cpu_percent: DEFAULT_CPU_PERCENT,
        })
    }

    /// Records this autoscaler on `workload`, if that is its target.
    pub fn apply(&self, workload: &mut Deployed) {
        // KEDA makes an HPA of its own, and would undo a patch to it.
        let keda_owns =
            workload.autoscaler.as_ref().is_some_and(|it| it.kind == AutoscalerKind::Keda);
        if !self.target.refers_to(workload) || keda_owns {
            return;
        }
        let Autoscaler { min_replicas, max_replicas, kind, .. } = self.autoscaler;
        // An HPA leaves a workload at zero replicas alone, but KEDA starts it.
        if workload.replicas > 0 || kind == AutoscalerKind::Keda {
            workload.replicas = workload.replicas.clamp(min_replicas, max_replicas);
        }
        workload.autoscaler = Some(self.with_targets_for(workload));
    }

    fn with_targets_for(&self, workload: &Deployed) -> Autoscaler {
        let is_cpu = |(metric, _): &&(MetricSpec, String)| {
            let of_main =
                metric.container_resource.as_ref().filter(|it| it.container == workload.main.name);
            metric.resource.as_ref().is_some_and(|it| it.name == "cpu")
                || of_main.is_some_and(|it| it.name == "cpu")
        };
        let (cpu_metrics, other_metrics): (Vec<_>, Vec<_>) = self.metrics.iter().partition(is_cpu);
        // Each target is a percentage, with the factor that makes it a share of the main container's
        // request. Sidecars are assumed idle, so the main container may use their share.
        let size = workload.pods().request.max(Cores(0.001));
        let pod_factor = (size + workload.pod.sidecar_cpu()) / size;
        let container_factor = workload.main.request.map_or(1.0, |request| request / size);
        let target = |metric: &MetricSpec| {
            let of_pod = metric.resource.as_ref().map(|it| (&it.target, pod_factor));
            let of_container =
                metric.container_resource.as_ref().map(|it| (&it.target, container_factor));
            let targets = || of_pod.into_iter().chain(of_container);
            let percent = targets()
                .find_map(|(it, factor)| Some((f64::from(it.average_utilization?), factor)));
            let cores = targets().find_map(|(it, _)| amount(it.average_value.as_ref()?));
            percent.or(cores.map(|cores| (100.0 * cores / size.0, 1.0)))
        };
        let uses_default = self.autoscaler.kind != AutoscalerKind::Keda && self.metrics.is_empty();
        let default = uses_default.then_some((self.default_cpu_percent, pod_factor));
        let targets = cpu_metrics.iter().filter_map(|(metric, _)| target(metric)).chain(default);
        let lowest =
            targets.filter(|it| it.0 > 0.0).min_by(|a, b| (a.0 * a.1).total_cmp(&(b.0 * b.1)));
        Autoscaler {
            cpu_target: lowest.map(|(percent, factor)| percent * factor / 100.0),
            stated_cpu_target: lowest.map(|(percent, _)| percent / 100.0),
            cpu_metrics: cpu_metrics.iter().map(|(_, json)| json.clone()).collect(),
            other_metrics: other_metrics.iter().map(|(_, json)| json.clone()).collect(),
            counts_sidecars: uses_default
                || cpu_metrics.iter().any(|(it, _)| it.resource.is_some()),
            scales_on_sidecars: (other_metrics.iter().flat_map(|(it, _)| &it.container_resource))
                .filter(|it| it.name == "cpu")
                .map(|it| it.container.clone())
                .collect(),
            scales_on_memory: other_metrics.iter().any(|(metric, _)| is_share_of_memory(metric)),
            ..self.autoscaler.clone()
        }
    }
}

fn is_share_of_memory(metric: &MetricSpec) -> bool {
    let of_pod = metric.resource.iter().map(|it| (&it.name, &it.target));
    let mut all = of_pod.chain(metric.container_resource.iter().map(|it| (&it.name, &it.target)));
    all.any(|(name, target)| name == "memory" && target.average_utilization.is_some())
}
