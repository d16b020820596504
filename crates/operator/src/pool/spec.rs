//! A pool's spec once it has been validated, in tailfit's own units.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kube::ResourceExt;
use tailfit_core::{Cores, FunctionConfig, Language, Mebibytes, Millis, Runtime};
use tailfit_functions::agents::{Agents, Policy, Thrift};
use tailfit_functions::rivals::{Queueing, QueueingSettings};
use tailfit_functions::{Controller, Function, Pool};
use tailfit_inputs::percentiles;
use tailfit_k8s::WorkloadName;
use tailfit_k8s::kinds::deployments;

use crate::ModelKey;
use crate::crd::{FunctionSpec, PoolController, PoolMode, PoolObject, Quantity};

/// The time for a pod to be scheduled, started and probed.
const DEFAULT_COLD_START: Millis = Millis::from_seconds(5.0);
/// The share of requests that the queueing controller lets miss their objective.
const QUEUEING_MISSES: f64 = 0.005;
/// The scheduler already accounts for memory, so the shield is given no limit on it.
const AMPLE_MEMORY: Mebibytes = Mebibytes(1e12);

pub(super) struct ValidPool {
    pub mode: PoolMode,
    pub pool: Pool,
    /// The Deployment of each function.
    pub deployments: Vec<WorkloadName>,
    /// Where its metrics come from.
    pub sources: ModelKey,
    /// Which controller decides, and its setting.
    pub controller: (PoolController, Thrift),
}

fn within(
    field: &str,
    value: Option<f64>,
    range: RangeInclusive<f64>,
) -> Result<Option<f64>, String> {
    let (least, most) = (range.start(), range.end());
    match value.filter(|it| !range.contains(it)) {
        Some(value) => Err(format!("{field} is {value}, and must be from {least} to {most}")),
        None => Ok(value),
    }
}

fn function(spec: &FunctionSpec) -> Result<Function, String> {
    let named = spec.duration_ms.iter().map(|(name, time)| (name.as_str(), Some(*time)));
    let duration = percentiles(named).map_err(|cause| format!("durationMs {cause}"))?;
    let default = FunctionConfig::new(spec.name.clone(), duration);
    let [least, most] = Quantity::bounds([&spec.min_cpu, &spec.max_cpu])?;
    let most_pods = spec.max_replicas.unwrap_or(default.containers[1]);
    let least = least.unwrap_or(default.cpu[0].min(most.unwrap_or(default.cpu[0])));
    let language = spec.runtime.as_deref().map(Language::named).transpose();
    let language = language.map_err(|cause| format!("runtime {cause}"))?;
    let config = FunctionConfig {
        priority: spec.priority.unwrap_or(default.priority),
        runtime: Runtime {
            language,
            slots: spec.concurrency,
            cores: spec.cores,
            ..Runtime::default()
        },
        objective: within("objectiveMs", spec.objective_ms, 0.1..=864e5)?.map(Millis),
        cpu_fraction: within("cpuFraction", spec.cpu_fraction, 0.001..=1.0)?
            .unwrap_or(default.cpu_fraction),
        cold_start: within("coldStartMs", spec.cold_start_ms, 0.0..=864e5)?
            .map_or(DEFAULT_COLD_START, Millis),
        containers: [spec.min_replicas.unwrap_or(1), most_pods],
        cpu: [least, most.unwrap_or(default.cpu[1].max(least))],
        ..default
    };
    Function::new(&config, false).map_err(|error| error.to_string())
}

fn deployment(spec: &FunctionSpec) -> WorkloadName {
    WorkloadName::new(&deployments(), spec.deployment.as_ref().unwrap_or(&spec.name))
}

/// The Deployments of a pool that asks to change them.
pub(super) fn wanted_by(pool: &PoolObject) -> Vec<WorkloadName> {
    let acting = pool.0.iter().filter(|it| it.spec.mode.unwrap_or_default() != PoolMode::Recommend);
    acting.flat_map(|it| &it.spec.functions).map(deployment).collect()
}

impl ValidPool {
    /// The error names the field and the cause.
    pub fn of(object: &PoolObject) -> Result<Self, String> {
        let in_spec = |cause: String| format!("spec: {cause}");
        let spec = &object.0.as_ref().map_err(|error| in_spec(error.to_string()))?.spec;
        let one = |(at, it): (usize, &FunctionSpec)| {
            function(it).map_err(|cause| format!("spec.functions[{at}]: {cause}"))
        };
        let functions = spec.functions.iter().enumerate().map(one).collect::<Result<_, _>>()?;
        let deployments: Vec<WorkloadName> = spec.functions.iter().map(deployment).collect();
        let (mut names, mut workloads) = (BTreeSet::new(), BTreeSet::new());
        for (FunctionSpec { name, .. }, deployment) in spec.functions.iter().zip(&deployments) {
            if !names.insert(name) || !workloads.insert(deployment) {
                return Err(format!(
                    "spec.functions: the name or the Deployment of {name:?} is listed twice"
                ));
            }
        }
        let node_cpu = spec.cpu.cores("cpu").map_err(in_spec)?;
        let pool = Pool {
            nodes: 1,
            node_cpu,
            node_memory: AMPLE_MEMORY,
            system_cpu: Cores::ZERO,
            functions,
        };
        pool.check().map_err(|error| in_spec(error.to_string()))?;
        let renamed = spec.functions.iter().filter(|it| it.deployment.is_some());
        let sources = ModelKey {
            namespace: object.namespace().unwrap_or_default(),
            entry: String::new(),
            objectives: Vec::new(),
            sources: spec.sources.clone(),
            workloads: renamed.map(|it| (it.name.clone(), deployment(it))).collect(),
        };
        sources.queries()?;
        let thrift = within("thrift", spec.thrift, Thrift::RANGE).map_err(in_spec)?;
        let controller =
            (spec.controller.unwrap_or_default(), thrift.map_or(Thrift::USUAL, Thrift));
        Ok(Self { mode: spec.mode.unwrap_or_default(), pool, deployments, sources, controller })
    }

    pub fn new_controller(&self) -> Result<Box<dyn Controller + Send>, String> {
        Ok(match self.controller {
            (PoolController::MaPpo, thrift) => {
                let policy =
                    Policy::shipped().map_err(|error| format!("the built-in policy {error}"))?;
                Box::new(Agents::new(&policy, &self.pool, thrift))
            }
            (PoolController::Queueing, _) => {
                Box::new(Queueing::new(QUEUEING_MISSES, QueueingSettings::default()))
            }
        })
    }
}
