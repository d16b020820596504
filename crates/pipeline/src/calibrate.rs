//! Reads the gathered files, repairs the traces, and calibrates their CPU with the usage.

use tailfit_core::matching::Matcher;
use tailfit_core::naming::by_name;
use tailfit_core::prose::listed;
use tailfit_core::{App, Deployed, Millis, Nanos, Rps, Service, ServiceId, Traffic, UsageHistory};
use tailfit_inputs::{Source, read_traces, read_traffic};
use tailfit_k8s::manifests::read_manifests;
use tailfit_report::figures::percent;
use tailfit_traces::{
    Calibration, Collector, ReadOptions, Recording, Stalled, calibrate, mark_slot_queues,
    routes_of, stalled,
};

use crate::error::{Error, Result};
use crate::renaming::Renaming;
use crate::runtime::{Facts, SlotsOrigin};
use crate::usage::{TopSummary, UsageFile};
use crate::{Diagnostic, Gathered, Input, NodeOptions, Selection};

/// From this share of its CFS periods, a service's throttling reaches the tail.
const NOTABLE_THROTTLING: f64 = 0.05;
/// The share of failed requests past which metrics no longer show normal work.
pub const NOTABLE_FAILURES: f64 = 0.02;

/// The application, as its traces, usage and metrics show it.
pub struct Calibrated {
    /// The repaired traces. Its `app` is calibrated.
    pub recording: Recording,
    /// The usage of each service.
    pub calibration: Calibration,
    /// The problems that were found so far.
    pub diagnostics: Vec<Diagnostic>,
    /// What the user says of the nodes.
    pub node_options: NodeOptions,
    pub(crate) traffic: Option<Traffic>,
    pub(crate) history: Option<UsageHistory>,
    pub(crate) top: TopSummary,
    /// The selected namespace's workloads: the user's own, or else those that metrics show.
    pub(crate) workloads: Option<Vec<Deployed>>,
    pub(crate) pairs: Vec<(String, String)>,
    /// For each service, what says how many slots it has.
    pub(crate) slots_origins: Vec<Option<SlotsOrigin>>,
}

impl Gathered {
    /// Reads the files. The small ones come first, so that a mistake in them is reported at once.
    pub fn calibrate(self) -> Result<Calibrated> {
        let Selection { namespace, pairs, entries, classes } = self.selection;
        let (namespace, mut warnings) = (namespace.as_deref(), self.warnings);
        let usage_name = self.usage.as_ref().map(Source::to_string).unwrap_or_default();
        let read_usage =
            |source| UsageFile::read(&source, self.usage_rate, namespace, &mut warnings);
        let usage = self.usage.map(read_usage).transpose()?;
        let mut traffic = self.traffic.as_ref().map(read_traffic).transpose()?;
        let mut history = self.history;
        for history in history.iter_mut().filter(|_| namespace.is_some()) {
            history
                .containers
                .retain(|id, _| id.namespace.as_deref().is_none_or(|it| Some(it) == namespace));
        }
        let rebuilt = self.rebuilt_manifests.map(|it| read_manifests(&[it])).transpose()?;
        let workloads =
            self.workloads.or(rebuilt).map(|all| in_namespace(all, namespace)).transpose()?;
        let mut collector = Collector::default();
        for source in &self.traces {
            warnings.extend(read_traces(source, &mut collector)?);
        }

        let matcher =
            Matcher { workloads: workloads.as_deref().unwrap_or_default(), pairs: &pairs };
        let warm = traffic.as_ref().and_then(|it| it.warm);
        let warm = warm.map(|times| times.map(|it| Nanos(it.saturating_mul(1_000_000_000))));
        let reading =
            ReadOptions { namespace, matcher, entries: &entries, classes: &classes, warm };
        let trace_names = Vec::from_iter(self.traces.iter().map(Source::to_string)).join(", ");
        let repaired = collector.repair(&reading).map_err(Error::in_file(trace_names))?;
        traffic.iter_mut().for_each(|it| Renaming::new(repaired.services(), matcher).traffic(it));
        let mut recording = repaired.finish(traffic.as_ref().map(|traffic| &traffic.whole));
        recording.app.services.iter_mut().for_each(|service| service.overrun = self.overrun);
        if let Some(seconds) = self.covered_seconds.filter(|_| !recording.reweighted) {
            recording.rate = Some(Rps(recording.requests / seconds));
        }
        let mut diagnostics = Vec::from_iter(Diagnostic::all(warnings));
        if traffic.is_some() && !recording.reweighted {
            let cause = "The metrics count no calls to the services at which the traces begin, so the traces keep their own mix of requests.";
            diagnostics.push(Diagnostic::new("traces-unweighted", cause));
        }

        let by_service = usage.map(|it| it.by_service(&recording.app, matcher, &mut diagnostics));
        let (rows, top) =
            by_service.transpose().map_err(Error::in_file(&usage_name))?.unwrap_or_default();
        let mut calibration =
            calibrate(&mut recording.app, &rows).map_err(Error::in_file(usage_name))?;
        diagnostics.extend(Diagnostic::all(std::mem::take(&mut recording.warnings)));
        diagnostics.extend(Diagnostic::all(std::mem::take(&mut calibration.warnings)));
        // A mistake in the pairs is reported later, when the services are bound.
        let matched = matcher.services(&recording.app.services).unwrap_or_default();
        let largest = |id: ServiceId| {
            let versions = matched.get(id)?.iter().map(|at| &matcher.workloads[*at]);
            versions.max_by_key(|it| it.replicas)
        };
        let (visits, times) =
            (recording.app.visits(), recording.app.per_request(|it| it.latency().0));
        let mut has_filled = vec![false; visits.len()];
        let learn = |(id, service): (ServiceId, &mut Service)| {
            let counted = traffic.as_ref().and_then(|it| by_name(&it.running, &service.name));
            let pods = counted.map(|it| it.replicas).or(top.pods.get(&id).copied());
            let levels = traffic.as_ref().and_then(|it| by_name(&it.cpu, &service.name));
            let facts = Facts {
                usage: calibration.usage[id].as_ref(),
                command: largest(id).map(|it| it.command).unwrap_or_default(),
                spans: recording.service_summaries[id],
                pods: pods.or(largest(id).map(|it| it.replicas)).filter(|it| *it > 0),
                cpu_levels: levels.map_or(&[], Vec::as_slice),
                call_time: Millis(times[id] / visits[id].max(f64::MIN_POSITIVE)),
            };
            let origin;
            (service.runtime, origin) = facts.runtime();
            has_filled[id] = service.runtime.slots.is_some_and(|it| facts.has_filled(it));
            origin
        };
        let slots_origins = recording.app.services.iter_mut().enumerate().map(learn).collect();
        mark_slot_queues(&mut recording.app, &has_filled);
        Ok(Calibrated {
            recording,
            calibration,
            diagnostics,
            node_options: self.node_options,
            traffic,
            history,
            top,
            workloads,
            pairs,
            slots_origins,
        })
    }
}

/// A workload that states no namespace may be in any.
fn in_namespace(mut all: Vec<Deployed>, namespace: Option<&str>) -> Result<Vec<Deployed>> {
    let Some(wanted) = namespace else { return Ok(all) };
    all.retain(|it| it.namespace.as_ref().is_none_or(|own| own == wanted));
    if all.is_empty() { Err(Error::EmptyNamespace(wanted.into())) } else { Ok(all) }
}

impl Calibrated {
    /// The services and their requests.
    pub fn app(&self) -> &App {
        &self.recording.app
    }

    /// The names of the chosen services as a list in a sentence, or `None` if there are none.
    pub fn names(&self, chosen: impl Fn(ServiceId) -> bool) -> Option<String> {
        let services = self.app().services.iter().enumerate().filter(|(id, _)| chosen(*id));
        Some(listed(services.map(|(_, service)| &service.name))).filter(|names| !names.is_empty())
    }

    pub(crate) fn has_diagnostic(&self, code: &str) -> bool {
        self.diagnostics.iter().any(|it| it.code == code)
    }

    /// False if the latency histograms and the traces seem to use different units.
    pub(crate) fn trusts_latency(&self) -> bool {
        !self.has_diagnostic("latency-unit")
    }

    /// The share of its CFS periods in which counters show a service throttled, if that is notable.
    fn counted_throttling(&self, service: ServiceId) -> Option<f64> {
        let share = by_name(&self.traffic.as_ref()?.throttled, &self.app().services[service].name)?;
        (*share >= NOTABLE_THROTTLING).then_some(*share)
    }

    /// For each service, whether its traces or its counters show throttling.
    pub(crate) fn throttled(&self) -> Vec<bool> {
        let stalls = stalled(self.app()).into_iter().enumerate();
        stalls.map(|(id, it)| it.stalls > 0 || self.counted_throttling(id).is_some()).collect()
    }

    /// A warning for each throttled service, the worst first.
    pub fn throttling_warnings(&self) -> Vec<Diagnostic> {
        let (app, stalls) = (self.app(), stalled(self.app()));
        let (mut traced, others): (Vec<ServiceId>, _) =
            (0..app.services.len()).partition(|id| stalls[*id].stalls > 0);
        traced.sort_by(|a, b| stalls[*b].total.0.total_cmp(&stalls[*a].total.0));
        let in_traces = |id: ServiceId| {
            let Stalled { stalls, total, calls, .. } = stalls[id];
            format!(
                "{} was throttled: {stalls} stalls of {} on average, in {calls} calls, ended at one phase of the 100 ms CFS period.",
                app.services[id].name,
                total / stalls as f64,
            )
        };
        let in_counters = |id: ServiceId| {
            Some(format!(
                "{} was throttled in {} of its CFS periods. The traces do not show which pauses those were, so they stay in, and a plan may be larger than it needs to be. Traces from a time without throttling avoid that.",
                app.services[id].name,
                percent(self.counted_throttling(id)?),
            ))
        };
        let causes =
            traced.into_iter().map(in_traces).chain(others.into_iter().filter_map(in_counters));
        causes.map(|cause| Diagnostic::new("throttled", cause)).collect()
    }

    /// Whether the metrics count many failed calls to a service.
    pub(crate) fn is_failing(&self, service: ServiceId) -> bool {
        let name = &self.app().services[service].name;
        let routes = self.traffic.iter().flat_map(|it| routes_of(name, &it.whole));
        routes.map(|it| it.failed_rps.0 - NOTABLE_FAILURES * it.rps.0).sum::<f64>() > 0.0
    }

    /// An outage looks cheap: failed requests are quick, and use little CPU.
    pub(crate) fn failure_warning(&self) -> Option<Diagnostic> {
        let cause = format!(
            "Over {} of the calls to {} failed. Failed calls may cost less than real ones.",
            percent(NOTABLE_FAILURES),
            self.names(|id| self.is_failing(id))?,
        );
        let remedy = Input::TimeRange.remedy("Choose a healthy time with {}.");
        Some(Diagnostic::new("requests-failed", cause).with(remedy))
    }
}
