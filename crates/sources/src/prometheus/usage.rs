//! Measures what each service's calls cost, from its calls and its pods' CPU.

use std::collections::BTreeMap;

use tailfit_core::prose::listed;
use tailfit_core::{CpuLevel, Millis, Pods, Rps, Runtime, Usage, Warning, stats};

use super::client::{Labels, Points, Series, label};
use super::cpu_fit;
use super::kube_state::KubeState;
use super::pairing::{self, ServiceWorkloads};
use super::warm_up;

/// A pod that became ready later than this after its start had been ready before.
const LONGEST_START_SECONDS: f64 = 600.0;

/// The calls of each service and the CPU of each container, at the same steps.
pub(super) struct Steps {
    pub calls: BTreeMap<String, Points>,
    pub cpu: Series,
    pub seconds: i64,
}

/// What the calls of each service cost.
pub(super) struct MeasuredCosts {
    pub usage: Vec<Usage>,
    /// The CPU that it was measured to use at a few loads.
    pub levels: BTreeMap<String, Vec<CpuLevel>>,
    pub drift: BTreeMap<String, f64>,
}

/// The services whose pods are known.
pub(super) struct Services<'a> {
    pub paired: &'a BTreeMap<&'a str, ServiceWorkloads<'a>>,
    pub kube_state: &'a KubeState,
    /// The Unix seconds at which each container started.
    pub starts: &'a Series,
}

impl Services<'_> {
    /// When the main containers started, in ascending order.
    pub fn start_times(&self) -> Vec<i64> {
        let pods = self.paired.values().flat_map(|it| it.pods(self.starts, self.kube_state));
        let mut times: Vec<i64> = pods.flat_map(Points::values).map(|it| *it as i64).collect();
        times.sort_unstable();
        times
    }

    /// Each pod's CPU, with the time of its last start if that is known.
    fn pods<'s>(&self, service: &str, cpu: &'s Series) -> Vec<(&'s Points, Option<i64>)> {
        let versions = self.paired.get(service);
        let own =
            cpu.iter().filter(|it| versions.is_some_and(|own| own.has(it.0, self.kube_state)));
        let start = |labels| self.starts.get(labels)?.values().next_back().map(|it| *it as i64);
        own.map(|(labels, points)| (points, start(labels))).collect()
    }

    /// What the calls of each service cost.
    pub fn usage(&self, steps: &Steps, warnings: &mut Vec<Warning>) -> MeasuredCosts {
        let row = |service: &&str| {
            let (calls, pods) = (steps.calls.get(*service)?, self.pods(service, &steps.cpu));
            let steps = cpu_fit::settled(pairing::steps(calls, &pods, steps.seconds));
            let costs = cpu_fit::costs(&steps)?;
            let usage = Usage {
                service: (*service).into(),
                cpu_per_call: costs.per_call,
                rps: Some(Rps(stats::mean(calls.values().copied()))),
                idle: costs.idle,
                ..Usage::default()
            };
            let drift = (service.to_string(), cpu_fit::drift(&steps, &costs));
            Some((usage, (service.to_string(), cpu_fit::levels(steps)), drift))
        };
        let (usage, levels, drift): (Vec<Usage>, _, _) =
            self.paired.keys().filter_map(row).collect();
        let flat = listed(usage.iter().filter(|it| it.idle.is_none()).map(|it| &it.service));
        let message = format!(
            "The load on each pod of {flat} varied too little to show its idle CPU, so all CPU is attributed to calls. A plan for a lower load, or for more pods, may be too small; try a longer --since."
        );
        warnings.extend((!flat.is_empty()).then(|| Warning::new("idle-unknown", message)));
        MeasuredCosts { usage, levels, drift }
    }

    /// Adds how long each service's pods took to become ready, and the most CPU that this can have
    /// used. `ready_times` has the Unix seconds of each pod.
    pub fn add_start(
        &self,
        usage: &mut [Usage],
        ready_times: &Series,
        running: &BTreeMap<String, Pods>,
    ) {
        let last = |points: &Points| points.values().next_back().copied();
        let seconds = |(labels, starts): (&Labels, &Points)| {
            let ready = ready_times.get(&[("pod".into(), label(labels, "pod").into())].into())?;
            Some(last(ready)? - last(starts)?)
                .filter(|it| (0.0..=LONGEST_START_SECONDS).contains(it))
        };
        for row in usage {
            let Some(versions) = self.paired.get(row.service.as_str()) else { continue };
            let own = self.starts.iter().filter(|it| versions.has(it.0, self.kube_state));
            let median = stats::quantile(&mut Vec::from_iter(own.filter_map(seconds)), 0.5);
            // Both times are whole seconds, so a start may have taken one more.
            row.startup = median.map(|it| Millis::from_seconds(it + 1.0));
            let cores = running.get(&row.service).map(|it| Runtime::start_cores(it.limit));
            row.start_cpu = row.startup.zip(cores).map(|(time, cores)| time * cores.0);
        }
    }

    /// Adds the curve of each service that had new pods in `steps`.
    pub fn add_warm_up(&self, usage: &mut [Usage], steps: &Steps) {
        for row in usage {
            let (pods, calls) =
                (self.pods(&row.service, &steps.cpu), steps.calls.get(&row.service));
            row.warm_up = calls.and_then(|calls| warm_up::curve(&pods, calls, row, steps.seconds));
        }
    }
}
