//! The parts that the results of `scan` and `plan` share.

use serde::Serialize;
use tailfit_core::{Cores, Mebibytes, Millis};

/// One workload's advice.
#[derive(Debug, Serialize)]
pub struct Workload {
    /// Its namespace, if that is known.
    pub namespace: Option<String>,
    /// Its kind, if that is known.
    pub kind: Option<String>,
    /// Its name.
    pub name: String,
    /// What the advice rests on: `latency`, `usage` or `none`.
    pub basis: &'static str,
    /// Its pods, if they are known. A CronJob has none.
    pub replicas: Option<u32>,
    /// Whether a patch applies the advice.
    pub patched: bool,
    /// By how much the patch lowers the price of its requests.
    pub monthly_saving: Option<f64>,
    /// Its HPA, if the patch changes that.
    pub hpa: Option<Hpa>,
    /// Its containers, with the main one first.
    pub containers: Vec<Container>,
}

/// An HPA as a patch sets it.
#[derive(Debug, Serialize)]
pub struct Hpa {
    /// Its target for CPU utilisation.
    pub target: f64,
    /// Its minimum.
    pub min_replicas: u32,
    /// Its maximum.
    pub max_replicas: u32,
}

/// One container's advice.
#[derive(Debug, Serialize)]
pub struct Container {
    /// Its name.
    pub name: String,
    /// What it should have.
    #[serde(flatten)]
    pub advised: Sizes,
    /// Why.
    pub reason: String,
    /// What it has today, if that is known.
    pub current: Option<Sizes>,
    /// What is wrong today, as codes. The worst comes first.
    pub risks: Vec<&'static str>,
    /// The most memory that it was seen to use.
    pub memory_peak_mib: Option<Mebibytes>,
    /// For the report's charts.
    #[serde(skip)]
    pub history: Outline,
}

/// Requests and limits. `None` is one that is not set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Sizes {
    pub cpu_request: Option<Cores>,
    pub cpu_limit: Option<Cores>,
    pub memory_request_mib: Option<Mebibytes>,
    pub memory_limit_mib: Option<Mebibytes>,
}

/// The highest use in each of some equal parts of a history. NaN is a gap.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// The length of the history.
    pub length: Millis,
    /// In cores.
    pub cpu: Vec<f32>,
    /// In mebibytes.
    pub memory: Vec<f32>,
}

/// What one objective would cost.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CostPoint {
    /// The first objective's limit. Any others move by the same factor.
    pub target_ms: Millis,
    /// The price of the plan that meets it.
    pub monthly_cost: f64,
    /// Whether it is the objective that was asked for.
    pub is_chosen: bool,
}

impl Workload {
    /// Such as `shop/web`.
    pub fn path(&self) -> String {
        self.namespace.iter().chain([&self.name]).map(String::as_str).collect::<Vec<_>>().join("/")
    }

    /// Its path, with the container's name if it has several.
    pub fn label(&self, container: &Container) -> String {
        match self.containers.len() {
            1 => self.path(),
            _ => format!("{}/{}", self.path(), container.name),
        }
    }
}

impl Container {
    /// Its CPU request, its memory request and its memory limit, each such as `500m → 120m`.
    pub fn changes(&self) -> [String; 3] {
        let (today, advised) = (self.current, self.advised);
        [
            change(today.map(|it| it.cpu_request), advised.cpu_request),
            change(today.map(|it| it.memory_request_mib), advised.memory_request_mib),
            change(today.map(|it| it.memory_limit_mib), advised.memory_limit_mib),
        ]
    }
}

/// `today` is `None` if it is unknown, and holds `None` if it is not set.
pub(crate) fn change<T: ToString + PartialEq>(
    today: Option<Option<T>>,
    advised: Option<T>,
) -> String {
    let text = |value: Option<T>| value.map_or("none".into(), |it| it.to_string());
    match (today, advised) {
        (None, None) => "–".into(),
        (Some(today), advised) if today != advised => {
            format!("{} → {}", text(today), text(advised))
        }
        (_, advised) => text(advised),
    }
}

/// Each container with its workload.
pub fn rows(workloads: &[Workload]) -> impl Iterator<Item = (&Workload, &Container)> {
    workloads.iter().flat_map(|workload| workload.containers.iter().map(move |it| (workload, it)))
}
