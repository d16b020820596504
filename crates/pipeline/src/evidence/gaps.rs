//! Finds the services for which evidence is lacking, and says what would supply it.

use std::collections::BTreeSet;

use tailfit_core::{
    App, Cores, Deployed, MIN_PLAUSIBLE_CPU_PER_CALL, Millis, Objective, Rps, ServiceId, Target,
};
use tailfit_services::System;
use tailfit_services::bindings::Bindings;
use tailfit_traces::{Recording, ServiceSummary};

use crate::calibrate::NOTABLE_FAILURES;
use crate::error::Result;
use crate::load::RateOrigin;
use crate::{Calibrated, Checked, Diagnostic, Input, Load, Remedy};

/// Below this share of a call's own time, its CPU may have been given in seconds by mistake.
const LEAST_BUSY: f64 = 0.002;
/// Above this CPU per call, such a low share more likely means that the service mostly waits.
const MOST_CPU_OF_UNIT_MISTAKE: Millis = Millis(0.2);
/// A call whose CPU is over this many times its own time was probably given in the wrong unit.
const MOST_BUSY: f64 = 100.0;
/// That is assumed only of a service that would use more than this.
const LEAST_CORES_OF_UNIT_MISTAKE: Cores = Cores(2.0);
/// A load is worth a warning at this many times what was planned.
pub const FAR_OVER: f64 = 1.5;
/// A quiet service's rate swings by this much by chance.
const RATE_NOISE: Rps = Rps(2.0);

/// One kind of evidence that is lacking.
pub struct Gap {
    /// The services that it concerns.
    services: BTreeSet<ServiceId>,
    /// What is lacking, as the end of a sentence.
    pub cause: String,
    /// What would supply it.
    pub remedy: Remedy,
    /// Whether even a patch that only grows would rest on a wrong figure.
    pub refuses_patch: bool,
}

impl Gap {
    pub fn covers(&self, service: ServiceId) -> bool {
        self.services.contains(&service)
    }
}

/// What a plan rests on.
pub struct Evidence<'a> {
    pub calibrated: &'a Calibrated,
    pub system: &'a System,
    pub bindings: &'a Bindings,
    pub load: Load,
    pub objectives: &'a [Objective],
    pub checked: &'a Checked,
    pub for_patch: bool,
}

impl Evidence<'_> {
    /// The most serious come first.
    pub fn gaps(&self) -> Result<Vec<Gap>> {
        // Without manifests today's pods are unknown, so there is nothing to cut.
        if self.calibrated.workloads.is_none() {
            return Ok(Vec::new());
        }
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
        let known = stated.max(self.calibrated.recording.service_summaries[id].pods);
        self.calibrated.top.pods.get(&id).is_some_and(|listed| *listed < known)
    }

    fn gap(
        &self,
        applies: impl Fn(ServiceId) -> bool,
        cause: impl Into<String>,
        remedy: impl Into<Remedy>,
    ) -> Gap {
        let is_sized =
            |id: &ServiceId| self.bindings.services[*id].as_ref().is_some_and(|it| !it.unmeasured);
        let services =
            (0..self.bindings.services.len()).filter(is_sized).filter(|id| applies(*id)).collect();
        Gap { services, cause: cause.into(), remedy: remedy.into(), refuses_patch: false }
    }

    fn refusal(
        &self,
        applies: impl Fn(ServiceId) -> bool,
        cause: impl Into<String>,
        remedy: impl Into<Remedy>,
    ) -> Gap {
        Gap { refuses_patch: true, ..self.gap(applies, cause, remedy) }
    }

    fn of_load(&self) -> Vec<Gap> {
        let (origin, give) =
            (self.load.origin, || Input::Rate.remedy("Give your peak load with {}."));
        let is_traced =
            matches!(origin, RateOrigin::SampledTraces | RateOrigin::TracesOfUnknownSampling);
        vec![
            self.refusal(
                |_| origin == RateOrigin::TracesOfUnknownSampling,
                "the traces do not say how they were sampled, so the load is unknown",
                give(),
            ),
            self.refusal(
                |_| is_traced && self.is_from_elsewhere(),
                "the traces are from another namespace than the manifests, so the load is unknown",
                give(),
            ),
            self.refusal(
                |_| is_traced && self.calibrated.has_diagnostic("fetch-cut-short"),
                "not all traces could be fetched, so the load is unknown",
                give(),
            ),
            self.gap(
                |_| origin == RateOrigin::Peak && self.calibrated.has_diagnostic("metrics-gaps"),
                "the metrics have gaps, in which the peak may lie",
                Input::Rate.remedy("Give your peak load with {}, or choose a time without gaps."),
            ),
            self.refusal(
                |_| self.calibrated.top.lacks_rate,
                "kubectl top does not show the load at which it ran",
                Input::UsageRate.remedy("Give that load with {}."),
            ),
            self.gap(
                |id| self.peaks_elsewhere(id),
                "at times they got far more calls than this plan is for",
                Input::TimeRange.remedy("Plan for those times, with {}."),
            ),
        ]
    }

    fn is_from_elsewhere(&self) -> bool {
        let bound = self.bindings.services.iter().zip(&self.system.app.services);
        let mut namespaces = bound.filter_map(|(binding, service)| {
            binding.as_ref()?.workload.as_ref()?.namespace.as_ref().zip(service.namespace.as_ref())
        });
        namespaces.any(|(stated, traced)| stated != traced)
    }

    /// The mix of APIs is the mean one, so a service with a peak of its own may be sized too small.
    fn peaks_elsewhere(&self, id: ServiceId) -> bool {
        let traffic =
            self.calibrated.traffic.as_ref().filter(|_| self.load.origin == RateOrigin::Peak);
        let enough = self.system.calls(id, self.load.rate) * FAR_OVER + RATE_NOISE;
        let calls = traffic.and_then(|it| self.calibrated.calls(id, &it.whole));
        calls.is_some_and(|calls| calls.iter().any(|rate| *rate > enough))
    }

    pub fn other_peaks(&self) -> Option<Diagnostic> {
        let cause = format!(
            "At times {} got far more calls than this plan is for, since the mix of requests varies.",
            self.calibrated.names(|id| self.peaks_elsewhere(id))?
        );
        let remedy = Input::TimeRange.remedy("Plan for those times too, with {}.");
        Some(Diagnostic::new("peak-elsewhere", cause).with(remedy))
    }

    fn of_usage(&self) -> Vec<Gap> {
        let Calibrated { calibration, top, recording, .. } = self.calibrated;
        // The fit may count all of a quiet service's CPU as idle, which makes its calls look free.
        let cost = |id: ServiceId| {
            let usage = calibration.usage[id].as_ref().filter(|_| !top.too_low.contains(&id))?;
            let is_whole = usage.idle.is_none_or(|it| it == Cores::ZERO);
            Some((usage.cpu_per_call, calibration.own_time[id], is_whole))
        };
        let is_tiny = |id| {
            cost(id).is_some_and(|(cpu, own, is_whole)| {
                is_whole && cpu < MIN_PLAUSIBLE_CPU_PER_CALL && cpu < own * LEAST_BUSY
            })
        };
        let is_small = |id| {
            cost(id).is_some_and(|(cpu, own, _)| {
                cpu < MOST_CPU_OF_UNIT_MISTAKE && cpu < own * LEAST_BUSY
            })
        };
        let is_huge = |id| {
            let is_out_of_reach = |(cpu, own, _): (Millis, Millis, bool)| {
                own > Millis::ZERO && cpu > own.max(Millis(1.0)) * MOST_BUSY
            };
            cost(id).is_some_and(is_out_of_reach)
                && self.system.load(id, self.load.rate) > LEAST_CORES_OF_UNIT_MISTAKE
        };
        let are_most_tiny = self.calibrated.has_diagnostic("usage-implausible");
        let check = || {
            Input::Usage.remedy("Check the units in {}: cpu_ms_per_request is in milliseconds, and cpu_cores in cores.")
        };
        vec![
            self.refusal(
                |id| are_most_tiny || is_tiny(id),
                "the usage is too small to be right, as if it were in seconds",
                check(),
            ),
            self.refusal(
                is_huge,
                "the usage is too large to be right, at over 100 times what the spans take",
                check(),
            ),
            self.gap(
                |id| calibration.usage[id].is_none(),
                "their CPU is guessed",
                Input::Usage.remedy("Measure it, and give {}."),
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
                "Run kubectl top again once every pod has metrics.",
            ),
            self.gap(is_small, "their usage is under a 500th of the time in their spans", check()),
            self.gap(
                |id| top.too_low.contains(&id),
                "they used too little for kubectl top to measure",
                "Run kubectl top at a higher load.",
            ),
        ]
    }

    fn of_measurements(&self) -> Vec<Gap> {
        let (throttled, failing) = (self.calibrated.throttled(), self.failing());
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
                |_| self.calibrated.has_diagnostic("metrics-doubtful"),
                "Prometheus warned that its answer may be wrong",
                "Try again when Prometheus no longer warns.",
            ),
        ]
    }

    /// The services whose calls failed, and those below them, which missed some of their work.
    fn failing(&self) -> BTreeSet<ServiceId> {
        let (app, mut services) = (&self.system.app, BTreeSet::new());
        let Recording { service_summaries, reweighted, .. } = &self.calibrated.recording;
        // A tail sampler keeps every failed trace, so the traces decide only if there are no metrics.
        let fails = |(id, seen): (ServiceId, &ServiceSummary)| {
            self.calibrated.is_failing(id) || !reweighted && seen.failed_share > NOTABLE_FAILURES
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
            if too_few_traces(app, target)?.is_some() {
                let mut used = BTreeSet::new();
                for (_, root) in app.trees_in(&target.scope(app)?) {
                    root.walk(&mut |it| used.extend([it.service]));
                }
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
                |id| self.for_patch && workload(id).is_some_and(|it| it.is_rebuilt),
                "their manifests were rebuilt from metrics, which show no templates, budgets or quotas",
                Input::Manifests.remedy("Give the real ones with {}."),
            ),
        ]
    }
}

/// The number of recorded requests for `target`, if that is too few to know its percentile.
pub fn too_few_traces(app: &App, target: &Target) -> Result<Option<usize>> {
    let traces = app.trees_in(&target.scope(app)?).count();
    Ok((traces < target.percentile.requests_needed()).then_some(traces))
}

/// A warning for each gap that prevents a cut. A service is named only for its most serious gap,
/// and not at all if it `grows`, unless the gap also rules out a patch.
pub fn cuts_withheld(
    gaps: &[Gap],
    calibrated: &Calibrated,
    grows: impl Fn(ServiceId) -> bool,
) -> Vec<Diagnostic> {
    let warning = |(at, gap): (usize, &Gap)| {
        let is_new = |id: ServiceId| gaps[..at].iter().all(|it| !it.covers(id));
        let is_held = |id| gap.covers(id) && (gap.refuses_patch || is_new(id) && !grows(id));
        let names = calibrated.names(is_held)?;
        let cause = format!("The pods of {names} are not cut, since {}.", gap.cause);
        Some(Diagnostic::new("cut-withheld", cause).with(gap.remedy.clone()))
    };
    gaps.iter().enumerate().filter_map(warning).collect()
}
