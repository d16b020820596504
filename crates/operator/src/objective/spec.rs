//! An objective's spec once it has been validated, in tailfit's own units.

use std::collections::BTreeMap;

use kube::ResourceExt;
use tailfit_core::Cores;
use tailfit_core::naming::by_name;
use tailfit_k8s::WorkloadName;
use tailfit_k8s::ownership::claim::Mode;

use crate::ModelKey;
use crate::crd::{ObjectiveObject, Quantity, ServiceSpec};

/// All that an objective asks for.
#[derive(Clone, Debug)]
pub struct ValidSpec {
    /// The part that a model depends on.
    pub model_key: ModelKey,
    /// The most that the managed services may request together.
    pub max_cpu: Option<Cores>,
    /// Whether only replicas may change.
    pub keep_pod_size: bool,
    /// Whether pods get the recommended memory.
    pub sets_memory: bool,
    /// Whether each service keeps one pod more than it needs.
    pub spare_pod: bool,
    /// The services that the spec names.
    pub services: BTreeMap<String, ServicePolicy>,
    default_policy: ServicePolicy,
}

/// What the spec allows for one service.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServicePolicy {
    /// How much tailfit may change.
    pub mode: Mode,
    /// Whether its HPA may be replaced.
    pub take_over: bool,
    /// The fewest and the most pods.
    pub replicas: [Option<u32>; 2],
    /// The smallest and the largest request.
    pub cpu: [Option<Cores>; 2],
}

impl ValidSpec {
    /// The error names the field and the cause.
    pub fn of(objective: &ObjectiveObject) -> Result<Self, String> {
        let spec = &objective.0.as_ref().map_err(|error| format!("spec: {error}"))?.spec;
        let mode = spec.mode.unwrap_or_default();
        let policy = |(name, service): (&String, &ServiceSpec)| {
            let policy = ServicePolicy::of(service, mode).map(|it| (name.clone(), it));
            policy.map_err(|cause| format!("spec.services.{name}: {cause}"))
        };
        let workload =
            |(name, it): (&String, &ServiceSpec)| Some((name.clone(), it.workload.clone()?));
        let model_key = ModelKey {
            namespace: objective.namespace().unwrap_or_default(),
            entry: spec.entry.trim().into(),
            objectives: spec.objectives.clone(),
            sources: spec.sources.clone(),
            workloads: spec.services.iter().filter_map(workload).collect(),
        };
        model_key.objectives()?;
        model_key.queries()?;
        model_key.history()?;
        Ok(Self {
            model_key,
            max_cpu: spec.max_cpu.as_ref().map(|it| it.cores("spec: maxCpu")).transpose()?,
            keep_pod_size: spec.keep_pod_size.unwrap_or_default(),
            sets_memory: spec.set_memory.unwrap_or_default(),
            spare_pod: spec.spare_pod.unwrap_or_default(),
            services: spec.services.iter().map(policy).collect::<Result<_, _>>()?,
            default_policy: ServicePolicy { mode, ..ServicePolicy::default() },
        })
    }

    /// Whether any service has a mode other than `Recommend`.
    pub fn asks_to_act(&self) -> bool {
        self.services.values().chain([&self.default_policy]).any(|it| it.mode != Mode::Recommend)
    }

    /// The policy of a service, whether or not the spec names it.
    pub fn policy(&self, service: &str) -> ServicePolicy {
        by_name(&self.services, service).copied().unwrap_or(self.default_policy)
    }
}

impl ServicePolicy {
    fn of(service: &ServiceSpec, default_mode: Mode) -> Result<Self, String> {
        let replicas = [service.min_replicas, service.max_replicas];
        let cpu = Quantity::bounds([&service.min_cpu, &service.max_cpu])?;
        let mode = service.mode.unwrap_or(default_mode);
        match (replicas, cpu) {
            ([Some(0), _] | [_, Some(0)], _) => {
                Err("minReplicas and maxReplicas must be at least 1".into())
            }
            ([Some(min), Some(max)], _) if min > max => {
                Err(format!("minReplicas ({min}) is above maxReplicas ({max})"))
            }
            (_, [Some(min), Some(max)]) if min > max => {
                Err(format!("minCpu ({min}) is above maxCpu ({max})"))
            }
            _ if !service.workload.iter().all(WorkloadName::has_valid_api_version) => {
                Err("workload.apiVersion must be like apps/v1".into())
            }
            _ => Ok(Self { mode, take_over: service.take_over.unwrap_or_default(), replicas, cpu }),
        }
    }
}
