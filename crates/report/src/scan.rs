//! The result of `scan`.

use serde::Serialize;
use tailfit_core::prose::counted;
use tailfit_core::{Cores, Mebibytes, Millis, Rps};

use crate::figures::{money, percent};
use crate::sizes::{CostPoint, Workload};

/// The version of this format.
pub const VERSION: u32 = 1;

/// Advice for every workload.
#[derive(Debug, Serialize)]
pub struct Scan {
    /// [`VERSION`].
    pub version: u32,
    /// Risks come first, and then the largest savings.
    pub workloads: Vec<Workload>,
    /// The sums over the workloads whose present size is known.
    pub totals: Totals,
    /// Each rule's score for each resource.
    pub backtest: Vec<Score>,
    /// The nodes that the pods take.
    pub nodes: Nodes,
    /// The applications that were planned on the twin.
    pub applications: Vec<Application>,
}

/// What all pods request, today and under the patch.
#[derive(Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct Totals {
    pub cpu: Cores,
    pub current_cpu: Cores,
    pub memory_mib: Mebibytes,
    pub current_memory_mib: Mebibytes,
    pub monthly_cost: f64,
    pub current_monthly_cost: f64,
}

/// How one rule's requests did on the part of the history that it had not seen.
#[derive(Debug, Serialize)]
pub struct Score {
    /// `today`, `tailfit`, `krr` or `vpa`.
    pub name: &'static str,
    /// `cpu` or `memory`.
    pub resource: &'static str,
    /// The mean of one less the use over the request.
    pub slack: f64,
    /// For CPU, the mean share of the time over the request. For memory, the share of containers ever over it.
    pub exceeded: f64,
    /// The containers that were scored.
    pub containers: usize,
}

/// The nodes that the pods take. All is `None` if the nodes are unknown.
#[derive(Debug, Default, Serialize)]
pub struct Nodes {
    /// How many there are.
    pub current: Option<usize>,
    /// How many the pods need under the patch.
    pub needed: Option<usize>,
    /// How many they need at today's sizes.
    pub needed_today: Option<usize>,
    /// The resource that is fullest under the patch: `cpu`, `memory` or `pods`.
    pub binding: Option<&'static str>,
    /// The price of the needed nodes for a month.
    pub monthly_cost: Option<f64>,
    /// The same for the present ones.
    pub current_monthly_cost: Option<f64>,
}

/// The traced services of one namespace.
#[derive(Debug, Serialize)]
pub struct Application {
    /// The namespace.
    pub namespace: Option<String>,
    /// What it was planned for, such as `p95 ≤ 300 ms`.
    pub objective: String,
    /// The load that it was planned for.
    pub rps: Rps,
    /// Its latency today, on the twin.
    pub current_ms: Option<Millis>,
    /// What other objectives would cost. It is filled only for a report.
    pub cost_curve: Vec<CostPoint>,
}

impl Score {
    /// What `exceeded` means, such as `2 of 49 containers`.
    pub fn exceeded_text(&self) -> String {
        match self.resource {
            "cpu" => format!("{:.1}% of the time", 100.0 * self.exceeded),
            _ => format!(
                "{:.0} of {}",
                self.exceeded * self.containers as f64,
                counted(self.containers, "container")
            ),
        }
    }
}

impl Scan {
    /// The containers that have a risk.
    pub fn at_risk(&self) -> usize {
        self.workloads
            .iter()
            .flat_map(|it| &it.containers)
            .filter(|it| !it.risks.is_empty())
            .count()
    }

    /// The share of the price of today's requests that the patch saves.
    pub fn saving(&self) -> Option<f64> {
        let Totals { monthly_cost, current_monthly_cost, .. } = self.totals;
        (current_monthly_cost > 0.0).then(|| 1.0 - monthly_cost / current_monthly_cost)
    }

    /// What was scanned.
    pub fn headline(&self) -> String {
        let containers = self.workloads.iter().map(|it| it.containers.len()).sum();
        let (containers, workloads) =
            (counted(containers, "container"), counted(self.workloads.len(), "workload"));
        format!("{containers} in {workloads}, {} at risk", self.at_risk())
    }

    /// The totals and the nodes, in sentences.
    pub fn summary(&self) -> Vec<String> {
        let Totals { cpu, current_cpu, memory_mib, current_memory_mib, .. } = self.totals;
        let mut lines = Vec::from_iter(self.saving().map(|saving| {
            if (cpu, memory_mib) == (current_cpu, current_memory_mib) {
                return "The patch changes no request.".into();
            }
            format!(
                "The patch takes requests from {:.2} to {:.2} cores, and from {:.1} to {:.1} GiB. They cost {} {}: {} a month instead of {}.",
                current_cpu.0,
                cpu.0,
                current_memory_mib.0 / 1024.0,
                memory_mib.0 / 1024.0,
                percent(saving.abs()),
                if saving < 0.0 { "more" } else { "less" },
                money(self.totals.monthly_cost),
                money(self.totals.current_monthly_cost),
            )
        }));
        lines.extend(self.nodes.sentence());
        let unsized_ones = self.workloads.iter().filter(|it| it.basis == "none").count();
        lines.extend((unsized_ones > 0).then(|| {
            format!("There is too little evidence to size {}.", counted(unsized_ones, "workload"))
        }));
        lines.extend(self.applications.iter().map(Application::sentence));
        lines
    }
}

impl Nodes {
    fn sentence(&self) -> Option<String> {
        let (current, needed) = self.current.zip(self.needed)?;
        let change = money((self.current_monthly_cost? - self.monthly_cost?).abs());
        let verdict = match needed.cmp(&current) {
            std::cmp::Ordering::Less => {
                format!("So {} can go, which saves {change} a month", current - needed)
            }
            std::cmp::Ordering::Equal => "No node can go, so no money is saved yet".into(),
            std::cmp::Ordering::Greater => {
                format!("So {} more would cost {change} a month", needed - current)
            }
        };
        let binding = match self.binding? {
            "cpu" => "CPU",
            "pods" => "The number of pods",
            _ => "Memory",
        };
        let (nodes, today) = (counted(needed, "node"), self.needed_today?);
        Some(format!(
            "The pods then need {nodes}. You have {current}, and today's sizes need {today}. {verdict}. {binding} fills them first."
        ))
    }
}

impl Application {
    /// Such as `shop was planned for p95 ≤ 300 ms at 80 req/s.`
    pub fn sentence(&self) -> String {
        let name = self.namespace.as_deref().unwrap_or("The application");
        let today =
            self.current_ms.map(|it| format!(" Today's pods give {it} there.")).unwrap_or_default();
        format!("{name} was planned on the twin for {} at {}.{today}", self.objective, self.rps)
    }
}
