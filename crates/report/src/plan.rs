//! The result of `plan`.

use serde::Serialize;
use tailfit_core::{Cores, Mebibytes, Millis, Percentile, Rps};

pub use crate::accuracy::Accuracy;
use crate::replay::Replay;
use crate::scan::Scan;
pub use crate::sizes::Hpa;
use crate::sizes::{self, CostPoint, Workload};
use crate::{ApiLatency, ServicePods, figures};

/// The version of this format. `simulate` reads stored plans.
pub const VERSION: u32 = 1;
const PRACTICAL_ROOM: f64 = 1.25;

/// A plan that meets its objectives.
#[derive(Debug, Serialize)]
pub struct Plan {
    /// [`VERSION`].
    pub version: u32,
    /// Always true.
    pub feasible: bool,
    /// The twin against what was measured; `None` without metrics.
    pub accuracy: Option<Accuracy>,
    /// False if there are metrics, and they do not confirm the twin.
    pub saving_claimed: bool,
    /// Whether some service's CPU is guessed, or measurements contradict the twin. The plan's latencies are then only
    /// simulated, and not verified.
    pub is_estimate: bool,
    /// Whether there were no manifests, so that all figures for today are of invented pods.
    pub current_is_assumed: bool,
    /// The share of the slowest 5% of requests' time that is waiting, with ample CPU.
    pub waiting_share: f64,
    /// The load planned for.
    pub rps: Rps,
    /// The requests of the services listed, without sidecars.
    pub total_cpu: Cores,
    /// The same today.
    pub current_total_cpu: Cores,
    /// What the scheduler reserves for those pods, with their sidecars, init containers and overhead.
    pub reserved_cpu: Cores,
    /// The same today.
    pub current_reserved_cpu: Cores,
    /// The price of whole pods for a month.
    pub monthly_cost: f64,
    /// The same today.
    pub current_monthly_cost: f64,
    /// Whether today's allocation would meet every objective at this load.
    pub current_meets_objectives: bool,
    /// What today's HPAs would request at this load, if that differs from today.
    pub current_autoscaled_cpu: Option<Cores>,
    /// The services under our control.
    pub services: Vec<Service>,
    /// The other workloads of their namespaces, sized by their use.
    pub untraced: Vec<Workload>,
    /// What other objectives would cost. It is filled only for a report.
    pub cost_curve: Vec<CostPoint>,
    /// In the order given.
    pub objectives: Vec<Objective>,
    /// Each front-door API under the plan.
    pub apis: Vec<ApiLatency>,
    /// The time simulated to verify it.
    pub verified_s: f64,
    /// The longest whole solve: descent and integer search.
    pub solve_ms: Millis,
    /// The plan was sized, predicted and verified with up to this share more CPU than was measured.
    pub cpu_margin: f64,
    /// What the plan rests on.
    pub assumptions: Vec<String>,
}

/// A plan, and in `demo` a replay and a scan beside it.
#[derive(Debug, Serialize)]
pub struct Replayed<'a> {
    /// The plan's own keys.
    #[serde(flatten)]
    pub plan: &'a Plan,
    /// The replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<&'a Replay>,
    /// The scan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan: Option<&'a Scan>,
}

/// One service's part of a plan.
#[derive(Debug, Serialize)]
pub struct Service {
    /// Its planned pods.
    #[serde(flatten)]
    pub planned: ServicePods,
    /// The CPU up to which the plan counts on one pod bursting, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst_cpu: Option<Cores>,
    /// Why it cannot be smaller.
    pub reason: String,
    /// That reason as a stable code.
    pub reason_code: &'static str,
    /// Its pods today.
    pub current_replicas: u32,
    /// The request of one of them.
    pub current_cpu: Cores,
    /// Whether it was throttled in the traces.
    pub throttled: bool,
    /// The calls that one pod holds at once, if there is a limit.
    pub slots: Option<u32>,
    /// The cores that its runtime can use in one pod, if they are known.
    pub runtime_cores: Option<u32>,
    /// Its HPA as a patch sets it.
    pub hpa: Option<Hpa>,
    /// Its memory, if there is a history of peaks.
    pub memory: Option<Memory>,
}

/// The memory of a service's main container.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Memory {
    pub request_mib: Option<Mebibytes>,
    pub limit_mib: Option<Mebibytes>,
    pub current_request_mib: Option<Mebibytes>,
    pub current_limit_mib: Option<Mebibytes>,
    pub reason: String,
}

/// How a plan does against one objective.
#[derive(Debug, Serialize)]
pub struct Objective {
    /// As given; `None` for all traffic.
    pub api: Option<String>,
    /// Such as 95.
    pub percentile: Percentile,
    /// The limit.
    pub target_ms: Millis,
    /// The model's estimate.
    pub predicted_ms: Millis,
    /// What the twin showed on fresh requests.
    pub verified_ms: Millis,
    /// The share of that run's windows that met the objective.
    pub attainment: f64,
    /// Today's allocation at this load; `None` if it drops too many requests to say.
    pub current_ms: Option<Millis>,
    /// The share of its windows that would meet the objective; `None` where a measurement overrules
    /// the twin, and gives `current_ms`.
    pub current_attainment: Option<f64>,
    /// How well the traces pin this percentile down.
    pub uncertainty: Uncertainty,
}

/// A percentile with ample CPU, and its 95% confidence interval.
#[derive(Debug, Serialize)]
pub struct Uncertainty {
    /// The recorded requests that it rests on.
    pub requests: usize,
    /// Their percentile.
    pub estimate_ms: Millis,
    /// The interval's lower end.
    pub low_ms: Millis,
    /// Its upper end; `None` if that is beyond the slowest request recorded.
    pub high_ms: Option<Millis>,
}

/// An objective that cannot be met.
#[derive(Debug, Serialize)]
pub struct Infeasible {
    /// [`VERSION`].
    pub version: u32,
    /// Always false.
    pub feasible: bool,
    /// The twin against what was measured; `None` without metrics.
    pub accuracy: Option<Accuracy>,
    /// The share of the slowest 5% of requests' time that is waiting, with ample CPU.
    pub waiting_share: f64,
    /// The load planned for.
    pub rps: Rps,
    /// The objective that is missed by most.
    pub objective: String,
    /// Its percentile with as much CPU as can help.
    pub least_latency_ms: Millis,
    /// The lowest limit that nearly every window would meet; `None` if requests are dropped.
    pub least_objective_ms: Option<Millis>,
    /// The API that has most of the requests which miss it.
    pub slowest_api: Option<String>,
    /// The ResourceQuota that has no room for the pods that would meet it.
    pub quota: Option<String>,
    /// The services to blame, the worst first.
    pub limited_by: Vec<String>,
    /// A sentence for each of those.
    pub causes: Vec<String>,
    /// What the result rests on.
    pub assumptions: Vec<String>,
}

impl Objective {
    /// Such as `p95 ≤ 300 ms`.
    pub fn label(&self) -> String {
        figures::objective(&self.api, self.percentile, self.target_ms)
    }

    /// Today's latency.
    pub fn today(&self) -> String {
        self.current_ms.map_or("overloaded".into(), |it| it.to_string())
    }
}

impl Plan {
    /// The services' memory and the untraced containers, each as its name, its CPU request, its memory
    /// request, its memory limit and the reason.
    pub fn usage_rows(&self) -> Vec<[String; 5]> {
        let of_service = |it: &Service| {
            let memory = it.memory.as_ref()?;
            let request = sizes::change(Some(memory.current_request_mib), memory.request_mib);
            let limit = sizes::change(Some(memory.current_limit_mib), memory.limit_mib);
            Some([it.planned.name.clone(), String::new(), request, limit, memory.reason.clone()])
        };
        let untraced = sizes::rows(&self.untraced).map(|(workload, it)| {
            let [cpu, request, limit] = it.changes();
            [workload.label(it), cpu, request, limit, it.reason.clone()]
        });
        self.services.iter().filter_map(of_service).chain(untraced).collect()
    }

    /// The CPU that the untraced workloads request, today and under the patch.
    pub fn untraced_cpu(&self) -> [Cores; 2] {
        [false, true].map(|is_new| {
            let each = sizes::rows(&self.untraced).filter_map(|(workload, it)| {
                let today = it.current?;
                let sizes = if is_new && workload.patched { it.advised } else { today };
                Some(sizes.cpu_request? * workload.replicas?.into())
            });
            each.sum()
        })
    }

    /// Whether its saving is known well enough to show.
    pub fn shows_saving(&self) -> bool {
        self.saving_claimed && !self.current_is_assumed
    }

    /// The words that come before "allocation" in a sentence about today.
    pub fn owner_of_today(&self) -> &'static str {
        if self.current_is_assumed { "The assumed" } else { "Today's" }
    }

    /// The caution to show before any figure for today.
    pub fn caution_of_today(&self) -> Option<&'static str> {
        self.current_is_assumed.then_some(
            "With no --manifests, the pods shown for today are assumed, and are not yours.",
        )
    }

    /// The caution to show before any latency.
    pub fn caution_of_estimate(&self) -> Option<&'static str> {
        self.is_estimate.then_some(
            "This is an estimate: measurements do not back its latencies. Try it on staging first.",
        )
    }

    /// The least share of windows in which today's allocation meets an objective, unless a
    /// measurement overrules the twin.
    pub fn current_attainment(&self) -> Option<f64> {
        self.objectives.iter().try_fold(1.0, |least, it| Some(it.current_attainment?.min(least)))
    }

    /// What today's allocation does to the objectives, as a sentence.
    pub fn verdict_on_today(&self) -> String {
        let verdict = match (self.current_meets_objectives, self.current_attainment()) {
            (true, Some(_)) => "meets it too".into(),
            (true, None) => "was measured to meet it".into(),
            (false, None) => "was measured to miss it".into(),
            (false, Some(share)) => {
                format!("would miss it, in {} of windows", figures::percent(1.0 - share))
            }
        };
        format!("{} allocation {verdict}.", self.owner_of_today())
    }

    /// What was planned for.
    pub fn headline(&self) -> String {
        let objectives: Vec<String> = self.objectives.iter().map(Objective::label).collect();
        let noun = if self.is_estimate { "Estimate" } else { "Plan" };
        format!("{noun} for {} at {}", objectives.join(", "), self.rps)
    }
}

impl Infeasible {
    /// What keeps the objective out of reach, as the start of a sentence.
    pub fn headline(&self) -> String {
        let inside = self.quota.as_ref().map(|it| format!(" inside the ResourceQuota {it}"));
        format!("{} cannot be met at {}{}", self.objective, self.rps, inside.unwrap_or_default())
    }

    /// An objective with some room above the lowest possible one, rounded to two digits. The lowest itself can take
    /// very much CPU.
    pub fn practical_objective(&self) -> Option<Millis> {
        let roomy = self.least_objective_ms?.0 * PRACTICAL_ROOM;
        let step = 10_f64.powf(roomy.log10().floor() - 1.0).max(1.0);
        Some(Millis((roomy / step).ceil() * step))
    }
}
