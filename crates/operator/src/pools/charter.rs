//! A pool's spec that has been checked, in tailfit's own units.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::Value;
use tailfit_core::{Cores, FunctionConfig, Mebibytes, Millis};
use tailfit_functions::agents::{Agents, Policy, Thrift};
use tailfit_functions::rivals::{Queueing, QueueingSettings};
use tailfit_functions::{Controller, Function, Pool};
use tailfit_inputs::percentiles;

use super::resource::{Brand, FunctionSpec, PoolMode, PoolSpec};
use crate::cluster::{DEPLOYMENT, namespace};
use crate::resource::{Question, WorkloadName, cores};

/// A pod must be scheduled, started and probed.
const USUAL_START: Millis = Millis::from_seconds(5.0);
const QUEUEING_MISSES: f64 = 0.005;
/// The scheduler minds memory, so the shield need not.
const AMPLE_MEMORY: Mebibytes = Mebibytes(1e12);

pub(super) struct Charter {
    pub mode: PoolMode,
    pub pool: Pool,
    /// Of each function.
    pub deployments: Vec<WorkloadName>,
    pub question: Question,
    /// What the controller is made from, beside the pool's CPU.
    pub choice: (Brand, Thrift),
}

fn within(
    field: &str,
    value: Option<f64>,
    range: RangeInclusive<f64>,
) -> Result<Option<f64>, String> {
    match value.filter(|it| !range.contains(it)) {
        Some(value) => Err(format!(
            "{field} is {value}, and must be from {} to {}",
            range.start(),
            range.end()
        )),
        None => Ok(value),
    }
}

fn function(spec: &FunctionSpec) -> Result<Function, String> {
    let named = spec.duration_ms.iter().map(|(name, time)| (name.as_str(), Some(*time)));
    let usual = FunctionConfig::new(
        spec.name.clone(),
        percentiles(named).map_err(|cause| format!("durationMs {cause}"))?,
    );
    let [least, most] = [cores("minCpu", &spec.min_cpu)?, cores("maxCpu", &spec.max_cpu)?];
    let least = least.unwrap_or(usual.cpu[0].min(most.unwrap_or(usual.cpu[0])));
    let config = FunctionConfig {
        objective: within("objectiveMs", spec.objective_ms, 0.1..=864e5)?.map(Millis),
        cpu_fraction: within("cpuFraction", spec.cpu_fraction, 0.001..=1.0)?
            .unwrap_or(usual.cpu_fraction),
        cold_start: within("coldStartMs", spec.cold_start_ms, 0.0..=864e5)?
            .map_or(USUAL_START, Millis),
        containers: [
            spec.min_replicas.unwrap_or(1),
            spec.max_replicas.unwrap_or(usual.containers[1]),
        ],
        cpu: [least, most.unwrap_or(usual.cpu[1].max(least))],
        ..usual
    };
    Function::new(&config, false).map_err(|misfit| misfit.to_string())
}

fn deployment(spec: &FunctionSpec) -> WorkloadName {
    let name = spec.deployment.as_ref().unwrap_or(&spec.name).clone();
    WorkloadName { api_version: DEPLOYMENT.api_version.into(), kind: DEPLOYMENT.name.into(), name }
}

/// The Deployments of a pool that asks to change them.
pub(super) fn wanted_by(pool: &Value) -> Vec<WorkloadName> {
    let spec = PoolSpec::deserialize(&pool["spec"])
        .ok()
        .filter(|it| it.mode.unwrap_or_default() != PoolMode::Recommend);
    spec.iter().flat_map(|it| &it.functions).map(deployment).collect()
}

impl Charter {
    /// The error names the field and the cause.
    pub fn of(object: &Value) -> Result<Self, String> {
        let in_spec = |cause: String| format!("spec: {cause}");
        let spec =
            PoolSpec::deserialize(&object["spec"]).map_err(|error| in_spec(error.to_string()))?;
        let one = |(at, it): (usize, &FunctionSpec)| {
            function(it).map_err(|cause| format!("spec.functions[{at}]: {cause}"))
        };
        let functions = spec.functions.iter().enumerate().map(one).collect::<Result<_, _>>()?;
        let deployments: Vec<WorkloadName> = spec.functions.iter().map(deployment).collect();
        let (mut names, mut workloads) = (BTreeSet::new(), BTreeSet::new());
        let mut pairs = spec.functions.iter().zip(&deployments);
        if let Some((twice, _)) =
            pairs.find(|(it, deployment)| !names.insert(&it.name) || !workloads.insert(*deployment))
        {
            return Err(format!(
                "spec.functions: the name or the Deployment of {:?} is listed twice",
                twice.name
            ));
        }
        let node_cpu = cores("cpu", &Some(spec.cpu)).map_err(in_spec)?.unwrap_or(Cores::ZERO);
        let pool = Pool { nodes: 1, node_cpu, node_memory: AMPLE_MEMORY, functions };
        pool.check().map_err(|misfit| in_spec(misfit.to_string()))?;
        let renamed =
            spec.functions.iter().zip(&deployments).filter(|(it, _)| it.deployment.is_some());
        let question = Question {
            namespace: namespace(object).into(),
            entry: String::new(),
            objectives: Vec::new(),
            sources: spec.sources,
            workloads: renamed
                .map(|(it, deployment)| (it.name.clone(), deployment.clone()))
                .collect(),
        };
        question.queries()?;
        let thrift = within("thrift", spec.thrift, Thrift::RANGE)
            .map_err(in_spec)?
            .map_or(Thrift::USUAL, Thrift);
        let choice = (spec.controller.unwrap_or_default(), thrift);
        Ok(Self { mode: spec.mode.unwrap_or_default(), pool, deployments, question, choice })
    }

    pub fn controller(&self) -> Result<Box<dyn Controller>, String> {
        Ok(match self.choice {
            (Brand::MaPpo, thrift) => {
                let policy =
                    Policy::shipped().map_err(|error| format!("the built-in policy {error}"))?;
                Box::new(Agents::new(&policy, &self.pool, thrift))
            }
            (Brand::Queueing, _) => {
                Box::new(Queueing::new(QUEUEING_MISSES, QueueingSettings::default()))
            }
        })
    }
}
