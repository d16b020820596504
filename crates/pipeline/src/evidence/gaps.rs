//! A cut needs evidence. This finds the services for which it is lacking, and what would supply it.

mod holds;

use std::collections::BTreeSet;

use anyhow::Result;
use tailfit_core::prose::listed;
use tailfit_core::{Cores, Deployed, Millis, Objective, Rps, Scope, ServiceId, Warning};
use tailfit_services::System;
use tailfit_services::bindings::Bindings;
use tailfit_traces::{Recording, ServiceSummary};

use crate::accuracy::Checked;
use crate::assumptions;
use crate::load::{Load, Loaded, RateOrigin};

/// Recording a span alone takes about this much CPU.
const LEAST_CPU: Millis = Millis(0.03);
/// A figure in seconds is a thousandth of the truth, which is at most the call's own time.
const LEAST_BUSY: f64 = 0.002;
/// Over this, a small figure is more likely of a service that mostly waits.
const LARGEST_SLIP: Millis = Millis(0.2);
/// No call uses this many times its own time in CPU, in a service that uses this many cores.
const MOST_BUSY: (f64, Cores) = (100.0, Cores(2.0));
/// A load is worth a warning at this many times what was planned.
const FAR_OVER: f64 = 1.5;
/// A quiet service's rate swings by this much by chance.
const CHANCE_CALLS: Rps = Rps(2.0);

/// One kind of evidence that is lacking.
pub struct Gap {
    /// The services that it concerns.
    services: BTreeSet<ServiceId>,
    /// What is lacking, as the end of a sentence.
    pub cause: String,
    /// What would supply it, as an order.
    pub remedy: &'static str,
    /// Whether even a patch that only grows would rest on a wrong figure.
    pub refuses_patch: bool,
}

impl Gap {
    pub fn covers(&self, service: ServiceId) -> bool {
        self.services.contains(&service)
    }

    pub fn names(&self, system: &System) -> String {
        listed(self.services.iter().map(|id| &system.app.services[*id].name))
    }
}

/// What a plan rests on.
pub struct Evidence<'a> {
    pub loaded: &'a Loaded,
    pub system: &'a System,
    pub bindings: &'a Bindings,
    pub load: &'a Load,
    pub objectives: &'a [Objective],
    pub checked: &'a Checked,
    /// Those that reading the input gave.
    pub warnings: &'a [Warning],
    pub is_patch: bool,
}

impl Evidence<'_> {
    /// The gravest first.
    pub fn gaps(&self) -> Result<Vec<Gap>> {
        let mut gaps = self.of_load();
        gaps.extend(self.of_usage());
        gaps.extend(self.of_measurements());
        gaps.extend(self.of_traces()?);
        gaps.extend(self.of_manifests());
        gaps.retain(|it| !it.services.is_empty());
        Ok(gaps)
    }

    /// Whether `kubectl top` lists fewer pods than are known to run, as when metrics-server lags.
    fn lacks_pods(&self, id: ServiceId) -> bool {
        let least =
            |it: &Deployed| it.autoscaler.as_ref().map_or(it.replicas, |hpa| hpa.min_replicas);
        let stated: u32 =
            self.bindings.services[id].iter().flat_map(|it| it.workloads()).map(least).sum();
        let known = stated.max(self.loaded.recording.service_summaries[id].pods);
        self.loaded.snapshot.pods.get(&id).is_some_and(|listed| *listed < known)
    }

    fn gap(
        &self,
        applies: impl Fn(ServiceId) -> bool,
        cause: impl Into<String>,
        remedy: &'static str,
    ) -> Gap {
        let is_sized =
            |id: &ServiceId| self.bindings.services[*id].as_ref().is_some_and(|it| !it.unmeasured);
        let services =
            (0..self.bindings.services.len()).filter(is_sized).filter(|id| applies(*id)).collect();
        Gap { services, cause: cause.into(), remedy, refuses_patch: false }
    }

    fn refusal(
        &self,
        applies: impl Fn(ServiceId) -> bool,
        cause: impl Into<String>,
        remedy: &'static str,
    ) -> Gap {
        Gap { refuses_patch: true, ..self.gap(applies, cause, remedy) }
    }

    fn has_warning(&self, code: &str) -> bool {
        self.warnings.iter().any(|it| it.code == code)
    }

    fn of_load(&self) -> Vec<Gap> {
        let (origin, give) = (self.load.origin, "Give your peak load with --rps.");
        let is_traced = matches!(origin, RateOrigin::SampledTraces | RateOrigin::TracesAsTheyAre);
        vec![
            self.refusal(
                |_| origin == RateOrigin::TracesAsTheyAre,
                "the traces do not say how they were sampled, so the load is unknown",
                give,
            ),
            self.refusal(
                |_| is_traced && self.is_from_elsewhere(),
                "the traces are from another namespace than the manifests, so the load is unknown",
                give,
            ),
            self.refusal(
                |_| is_traced && self.has_warning("fetch-cut-short"),
                "not all traces could be fetched, so the load is unknown",
                give,
            ),
            self.gap(
                |_| origin == RateOrigin::Peak && self.has_warning("metrics-gaps"),
                "the metrics have gaps, in which the peak may lie",
                "Give your peak load with --rps, or choose a time without gaps.",
            ),
            self.refusal(
                |_| self.loaded.snapshot.lacks_rate,
                "kubectl top does not show the load at which it ran",
                "Give that load with --usage-rps.",
            ),
            self.gap(
                |id| self.peaks_elsewhere(id),
                "at times they got far more calls than this plan is for",
                "Plan for those times, with --since and --until.",
            ),
        ]
    }

    fn is_from_elsewhere(&self) -> bool {
        let members = self.bindings.services.iter().zip(&self.system.app.services);
        let mut namespaces = members.filter_map(|(binding, service)| {
            binding.as_ref()?.workload.as_ref()?.namespace.as_ref().zip(service.namespace.as_ref())
        });
        namespaces.any(|(stated, traced)| stated != traced)
    }

    /// The mix of APIs is the mean one, so a service with a peak of its own may be sized too small.
    fn peaks_elsewhere(&self, id: ServiceId) -> bool {
        let traffic = self.loaded.traffic.as_ref().filter(|_| self.load.origin == RateOrigin::Peak);
        let enough = self.system.calls(id, self.load.rate) * FAR_OVER + CHANCE_CALLS;
        let calls = traffic.and_then(|it| self.loaded.calls(id, &it.whole));
        calls.is_some_and(|calls| calls.iter().any(|rate| *rate > enough))
    }

    pub fn other_peaks(&self) -> Option<Warning> {
        let names = assumptions::names(&self.system.app, |id| self.peaks_elsewhere(id))?;
        let message = format!(
            "At times {names} got far more calls than this plan is for, since the mix of requests varies. Plan for those times too, with --since and --until."
        );
        Some(Warning::new("peak-elsewhere", message))
    }

    fn of_usage(&self) -> Vec<Gap> {
        let Loaded { calibration, snapshot, recording, .. } = self.loaded;
        // A fit may put all of a quiet service's CPU down to idling.
        let cost = |id: ServiceId| {
            let usage = calibration.usage[id].as_ref().filter(|_| !snapshot.faint.contains(&id))?;
            let is_whole = usage.idle.is_none_or(|it| it == Cores::ZERO);
            Some((usage.cpu_per_call, calibration.own_time[id], is_whole))
        };
        let is_tiny = |id| {
            cost(id).is_some_and(|(cpu, own, is_whole)| {
                is_whole && cpu < LEAST_CPU && cpu < own * LEAST_BUSY
            })
        };
        let is_small =
            |id| cost(id).is_some_and(|(cpu, own, _)| cpu < LARGEST_SLIP && cpu < own * LEAST_BUSY);
        let is_huge = |id| {
            let is_out_of_reach = |(cpu, own, _): (Millis, Millis, bool)| {
                own > Millis::ZERO && cpu > own.max(Millis(1.0)) * MOST_BUSY.0
            };
            cost(id).is_some_and(is_out_of_reach)
                && self.system.load(id, self.load.rate) > MOST_BUSY.1
        };
        let are_most_tiny = self.has_warning("usage-implausible");
        let check = "Check the units in --usage: cpu_ms_per_request is in milliseconds, and cpu_cores in cores.";
        vec![
            self.refusal(
                |id| are_most_tiny || is_tiny(id),
                "the usage is too small to be right, as if it were in seconds",
                check,
            ),
            self.refusal(
                is_huge,
                "the usage is too large to be right, at over 100 times what the spans take",
                check,
            ),
            self.gap(
                |id| calibration.usage[id].is_none(),
                "their CPU is guessed",
                "Measure it, and give --usage.",
            ),
            self.gap(
                |id| {
                    recording.service_summaries[id].has_long_jobs
                        && calibration.usage[id].as_ref().is_some_and(|it| it.rps.is_none())
                },
                "they run long jobs, whose CPU a cost for each call does not show",
                "Give all their CPU in the usage file, as cpu_cores and rps.",
            ),
            self.gap(
                |id| self.lacks_pods(id),
                "kubectl top lists fewer of their pods than the manifests or the traces show",
                "Run it again once every pod has metrics.",
            ),
            self.gap(is_small, "their usage is under a 500th of the time in their spans", check),
            self.gap(
                |id| snapshot.faint.contains(&id),
                "they used too little for kubectl top to measure",
                "Run it at a higher load.",
            ),
        ]
    }

    fn of_measurements(&self) -> Vec<Gap> {
        let (throttled, failing) = (self.loaded.throttled(), self.failing());
        vec![
            self.gap(
                |_| self.checked.is_contradicted,
                "the latency that was measured contradicts the twin",
                "Take the traces, usage and metrics from one time, at a moderate load.",
            ),
            self.gap(
                |_| self.checked.is_measured_miss,
                "the objective was measured to be missed today",
                "Fix that first, and then measure again.",
            ),
            self.gap(
                |id| throttled[id],
                "they were throttled by their CPU limit",
                "Raise the limit, and then measure again.",
            ),
            self.gap(
                |id| failing.contains(&id),
                "many requests failed, and those may use less CPU than real ones",
                "Use a healthy time.",
            ),
            self.gap(
                |_| self.has_warning("metrics-doubtful"),
                "Prometheus warned that its answer may be wrong",
                "Try again once it does not.",
            ),
        ]
    }

    /// The services whose calls failed, and those below them, which missed some of their work.
    fn failing(&self) -> BTreeSet<ServiceId> {
        let (app, mut services) = (&self.system.app, BTreeSet::new());
        let Recording { service_summaries, reweighted, .. } = &self.loaded.recording;
        // A tail sampler keeps every failure, so where there are metrics they judge that.
        let fails = |(id, seen): (ServiceId, &ServiceSummary)| {
            assumptions::is_failing(self.loaded, id)
                || !reweighted && seen.failed_share > assumptions::NOTABLE_FAILURES
        };
        let is_failing = Vec::from_iter(service_summaries.iter().enumerate().map(fails));
        for (_, root) in app.trees() {
            root.walk(&mut |visit| {
                if is_failing[visit.service] {
                    visit.walk(&mut |below| services.extend([below.service]));
                }
            });
        }
        services
    }

    fn of_traces(&self) -> Result<Vec<Gap>> {
        let (app, mut gaps) = (&self.system.app, Vec::new());
        for Objective { target, .. } in self.objectives {
            let scope: Scope = target.scope(app)?;
            if app.trees_in(&scope).count() < target.percentile.requests_needed() {
                let mut used = BTreeSet::new();
                app.trees_in(&scope)
                    .for_each(|(_, root)| root.walk(&mut |it| used.extend([it.service])));
                let cause = format!("too few requests were recorded to know {target}");
                gaps.push(self.gap(|id| used.contains(&id), cause, "Give more traces."));
            }
        }
        Ok(gaps)
    }

    fn of_manifests(&self) -> Vec<Gap> {
        let binding = |id: ServiceId| self.bindings.services[id].as_ref();
        let workload = |id| binding(id)?.workload.as_ref();
        vec![
            self.gap(
                |id| workload(id).is_some_and(|it| it.main_is_guessed),
                "several of their containers could be the service",
                "Name one in the annotation kubectl.kubernetes.io/default-container.",
            ),
            self.gap(
                |id| binding(id).is_some_and(|it| !it.other_versions.is_empty()),
                "they run in several versions, and nothing says how those share the load",
                "Plan again when one version is left.",
            ),
            self.gap(
                |id| self.is_patch && workload(id).is_some_and(|it| it.is_rebuilt),
                "their manifests were rebuilt from metrics, which show no templates, budgets or quotas",
                "Give the real ones with --manifests.",
            ),
        ]
    }
}

/// A warning for each gap that holds a service which no graver one does. A service that `grows`
/// was not held by anything.
pub fn warnings(gaps: &[Gap], system: &System, grows: impl Fn(ServiceId) -> bool) -> Vec<Warning> {
    let warning = |(at, gap): (usize, &Gap)| {
        let is_new = |id: ServiceId| gaps[..at].iter().all(|it| !it.covers(id));
        let is_held = |id| gap.covers(id) && (gap.refuses_patch || is_new(id) && !grows(id));
        let names = assumptions::names(&system.app, is_held)?;
        let message =
            format!("The pods of {names} are not cut, since {}. {}", gap.cause, gap.remedy);
        Some(Warning::new("cut-withheld", message))
    };
    gaps.iter().enumerate().filter_map(warning).collect()
}
