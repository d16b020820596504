//! The results of the `functions` commands.

use serde::Serialize;
use tailfit_core::prose::counted;
use tailfit_core::tuning::Trial;
use tailfit_core::{Cores, Mebibytes, Millis, Rps};

use crate::figures::{compared, length, requests_met};

/// The result of `functions init`.
#[derive(Debug, Serialize)]
pub struct Pool {
    /// How many nodes it has.
    pub nodes: u32,
    /// The CPU of each node.
    pub node_cpu: Cores,
    /// The memory of each node.
    pub node_memory_mib: Mebibytes,
    /// The most that the functions need at one time.
    pub peak_cpu: Cores,
    /// Its functions.
    pub functions: Vec<PoolFunction>,
}

/// One function of a pool.
#[derive(Debug, Serialize)]
pub struct PoolFunction {
    /// Its name.
    pub name: String,
    /// The p99 of a warm run.
    pub p99_ms: Millis,
    /// The latency that a request should not pass.
    pub objective_ms: Millis,
}

/// The result of `functions train`.
#[derive(Debug, Serialize)]
pub struct Trained {
    /// As `--method` names it.
    pub method: &'static str,
    /// The decisions that the policy has learned from.
    pub steps: u64,
    /// The mean reward of each round.
    pub rewards: Vec<f64>,
    /// Whether the file holds the newly trained policy. If not, it holds the one that did better.
    pub replaced: bool,
    /// The results on the last quarter of the workload, which was not trained on. The trained policy comes first.
    pub held_out: Vec<HeldOut>,
}

/// How one policy did on the hours that training left out.
#[derive(Debug, Serialize)]
pub struct HeldOut {
    /// `trained`, `shipped`, or a policy's file.
    pub policy: String,
    /// Its mean cost.
    pub mean_cpu: Cores,
    /// The share of a function's requests that were in time, averaged over the functions.
    pub attainment: f64,
}

/// The result of `functions replay`.
#[derive(Debug, Serialize)]
pub struct Replay {
    /// The policy, and then the rivals in the order asked for.
    pub controllers: Vec<Controller>,
    /// The time that was played.
    pub duration_s: f64,
    /// The CPU of all nodes.
    pub pool_cpu: Cores,
    /// The time between two points of a timeline.
    pub step_s: f64,
    /// The load over time, of all functions.
    pub rps: Vec<Rps>,
    /// What the result rests on.
    pub assumptions: Vec<String>,
}

/// How one controller did.
#[derive(Debug, Serialize)]
pub struct Controller {
    /// As `--against` names it.
    pub name: String,
    /// Its setting, in a few words.
    pub setting: String,
    /// Container time, times the larger of request and use.
    pub core_hours: f64,
    /// The same as a mean.
    pub mean_cpu: Cores,
    /// The mean of all containers' limits.
    pub memory_mib: Mebibytes,
    /// The share of requests within their objective, averaged over the functions.
    pub attainment: f64,
    /// Whether any setting reached 99% attainment; `None` if it is not tuned.
    pub tuning_reached: Option<bool>,
    /// Every setting that tuning tried.
    pub sweep: Vec<Trial>,
    /// In the configuration's order.
    pub functions: Vec<Function>,
    /// The cost over time.
    pub cpu: Vec<Cores>,
}

/// One function under one controller.
#[derive(Debug, Serialize)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// The latency that a request should not pass.
    pub objective_ms: Millis,
    /// The requests that came.
    pub requests: usize,
    /// A request that failed counts as a minute. It is zero with no requests.
    pub p99_ms: Millis,
    /// Whether so many requests failed that they decide the p99.
    pub p99_failed: bool,
    /// The share of requests within the objective. It is one with no requests.
    pub attainment: f64,
    /// Its cost, as a mean.
    pub mean_cpu: Cores,
}

/// The result of `functions openwhisk`.
#[derive(Debug, Serialize)]
pub struct Actions {
    /// Each action that ran.
    pub actions: Vec<Action>,
}

/// One action of OpenWhisk.
#[derive(Debug, Serialize)]
pub struct Action {
    /// Its name, after its package if it has one.
    pub name: String,
    /// Its runs.
    pub activations: usize,
    /// The latency that a request should not pass.
    pub objective_ms: Millis,
    /// The share of its runs that answered within that.
    pub measured_attainment: f64,
    /// The same on the twin, at the recommended limits.
    pub attainment: Option<f64>,
    /// Its present memory limit.
    pub memory_mb: Mebibytes,
    /// Its present time-out.
    pub timeout_ms: Millis,
    /// The recommended memory limit.
    pub recommended_memory_mb: Mebibytes,
    /// The recommended time-out.
    pub recommended_timeout_ms: Millis,
    /// The reason for the recommendation.
    pub reason: String,
    /// Each memory limit that it ran with.
    pub sizes: Vec<Size>,
}

/// An action's runs at one memory limit.
#[derive(Debug, Serialize)]
pub struct Size {
    /// The memory limit.
    pub memory_mb: Mebibytes,
    /// The runs that found a container ready.
    pub warm_runs: usize,
    /// Their median.
    pub warm_ms: Option<Millis>,
    /// The runs that needed a cold start.
    pub cold_runs: usize,
    /// The median time that a cold start added.
    pub cold_start_ms: Option<Millis>,
}

impl Function {
    /// Its p99 as a cell.
    pub fn p99(&self) -> String {
        if self.p99_failed { "failed".into() } else { self.p99_ms.to_string() }
    }
}

impl Replay {
    /// What was played.
    pub fn headline(&self) -> String {
        let functions =
            counted(self.controllers.first().map_or(0, |it| it.functions.len()), "function");
        let (length, cores) = (length(self.duration_s), self.pool_cpu.0);
        format!("Replay of {length} for {functions}, on a pool of {cores} cores")
    }

    /// The policy against each rival, in a sentence.
    pub fn verdicts(&self) -> Vec<String> {
        let Some((ours, rivals)) = self.controllers.split_first() else { return Vec::new() };
        let verdict = |rival: &Controller| {
            let (name, cost) = (&rival.name, compared(ours.mean_cpu, rival.mean_cpu, ""));
            let [met, theirs] = [ours.attainment, rival.attainment].map(requests_met);
            format!(
                "{} costs {cost} {name}, and serves {met} of requests in time, compared with {theirs}.",
                ours.name
            )
        };
        rivals.iter().map(verdict).collect()
    }
}
