//! Plans the traced services of one namespace on the twin, with the replicas that they have.

use std::collections::BTreeSet;

use tailfit_core::progress::Progress;
use tailfit_core::{DAY, Deployed, HOUR};
use tailfit_inputs::Source;
use tailfit_k8s::manifests::fetch_metrics;
use tailfit_report::scan::Application;
use tailfit_services::bindings::Policy;
use tailfit_sizing::CpuSource;
use tailfit_sources::prometheus::{FetchedMetrics, MetricsQuery, Queries};
use tailfit_sources::stores::{self, TraceQuery};
use tailfit_sources::{Endpoint, TimeRange};

use super::inputs::{Server, Traces};
use crate::error::{Error, Result};
use crate::plan::{self, Outcome, SizedWorkload, TOLERANCE};
use crate::{Calibrated, Diagnostic, Gathered, Selection};

const MAX_TRACES: usize = 4000;
/// A week shows the peak, and older metrics may be of another release.
const MOST_DAYS: f64 = 7.0;

/// Where request metrics may be, and the time that has a history.
#[derive(Clone, Copy)]
pub(super) struct Metrics<'a> {
    /// The server that had the history, which is tried first.
    pub first: &'a Endpoint,
    pub servers: &'a [Server],
    pub range: TimeRange,
}

#[derive(Clone, Default)]
pub(super) struct PlannedService {
    pub source: CpuSource,
    /// Whether its spans show a runtime that sizes its heap.
    pub has_heap: bool,
}

pub(super) struct Planned {
    /// For each workload.
    pub services: Vec<PlannedService>,
    pub application: Option<Application>,
}

pub(super) struct Planner<'a> {
    pub traces: &'a Traces,
    pub metrics: Option<Metrics<'a>>,
    pub request: &'a plan::Request<'a>,
    pub progress: &'a dyn Progress,
}

impl Planner<'_> {
    /// `None` if the namespace is not traced, or cannot be planned. A scan goes on without it.
    pub fn plan(
        &self,
        namespace: Option<&str>,
        workloads: &[Deployed],
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<Planned> {
        let name = namespace.unwrap_or("the application");
        let mut unused = |cause: &str| {
            let message = format!(
                "Latency is not used for all of {name}, so some CPU follows use alone: {}.",
                cause.trim_end_matches('.')
            );
            diagnostics.push(Diagnostic::new("latency-unused", message));
        };
        let planned = self.gather(namespace, workloads).and_then(|gathered| {
            gathered
                .map(|mut it| {
                    // A scan counts the nodes that the requests fill, and full nodes have no room to burst.
                    it.node_options.no_bursting = true;
                    self.plan_gathered(&it.calibrate()?, namespace, workloads)
                })
                .transpose()
        });
        match planned {
            Ok(planned) => planned.map(|(planned, held)| {
                held.iter().for_each(|cause| unused(cause));
                planned
            }),
            // The traces are of another namespace.
            Err(Error::Bind(tailfit_core::matching::MatchError::NoMatch { .. })) => None,
            Err(error) => {
                unused(&self.request.wording.error(&error));
                None
            }
        }
    }

    /// `None` if nothing says what the namespace's calls cost.
    fn gather(&self, namespace: Option<&str>, workloads: &[Deployed]) -> Result<Option<Gathered>> {
        let mut gathered = Gathered {
            traces: self.traces.files.clone(),
            workloads: Some(workloads.to_vec()),
            selection: Selection { namespace: namespace.map(Into::into), ..Selection::default() },
            ..Gathered::default()
        };
        if let Some((metrics, namespace)) = self.metrics.zip(namespace) {
            let range = TimeRange::ending(
                metrics.range.end,
                metrics.range.seconds().min(MOST_DAYS * DAY.seconds()),
            );
            let queries = &Queries::default();
            let query = MetricsQuery {
                namespace,
                range,
                step: None,
                queries,
                workloads: Some(workloads),
                pairs: &[],
            };
            // A namespace without request metrics is the usual case, and no fault.
            let others = metrics
                .servers
                .iter()
                .map(|it| &it.endpoint)
                .filter(|it| !std::ptr::eq(*it, metrics.first));
            if let Some(found) = [metrics.first]
                .into_iter()
                .chain(others)
                .find_map(|it| fetch_metrics(&query, it).ok())
            {
                // Stores often keep only hours of traces. The metrics give them the mix of the whole time.
                let range = TimeRange::ending(range.end, HOUR.seconds());
                self.add_traces(&mut gathered, &found, namespace, range)?;
                gathered.add_metrics(found)?;
            }
        }
        gathered.usage = self.traces.usage.clone().or(gathered.usage);
        gathered.traffic = self.traces.traffic.clone().or(gathered.traffic);
        Ok((gathered.usage.is_some() && !gathered.traces.is_empty()).then_some(gathered))
    }

    fn add_traces(
        &self,
        gathered: &mut Gathered,
        metrics: &FetchedMetrics,
        namespace: &str,
        range: TimeRange,
    ) -> Result<()> {
        let measured = &metrics.traffic.whole;
        let services = &Vec::from_iter(measured.rates.keys().cloned());
        let query = TraceQuery {
            range,
            services,
            namespace: Some(namespace),
            most: MAX_TRACES,
            measured: Some(measured),
        };
        let mut failure = None;
        for store in &self.traces.stores {
            match stores::fetch(store, &query) {
                Ok(fetched) => {
                    gathered.traces.push(Source::memory(store.to_string(), fetched.lines));
                    gathered.covered_seconds = fetched.covered;
                    gathered.warnings.extend(fetched.warnings);
                    return Ok(());
                }
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    /// It also gives the reasons for which some services' plans are no evidence.
    fn plan_gathered(
        &self,
        calibrated: &Calibrated,
        namespace: Option<&str>,
        workloads: &[Deployed],
    ) -> Result<(Planned, Vec<String>)> {
        let keeps_today = self.request.objectives.is_empty();
        let policy = Policy {
            keep_replicas: true,
            keep_within_limit: keeps_today,
            ..self.request.policy.clone()
        };
        let request = plan::Request { policy, ..self.request.clone() };
        // Each namespace that the requests pass through is planned alone, so they share the tolerance.
        let namespaces =
            BTreeSet::from_iter(calibrated.app().services.iter().flat_map(|it| &it.namespace));
        let tolerance = TOLERANCE / namespaces.len().max(1) as f64;
        let own = keeps_today
            .then(|| plan::todays_objective(calibrated, &request, tolerance))
            .transpose()?;
        let objectives = if keeps_today { own.as_slice() } else { request.objectives };
        let (outcome, diagnostics) =
            plan::run(calibrated, &plan::Request { objectives, ..request.clone() }, self.progress)?;
        let held = diagnostics.iter().filter(|it| it.code == "cut-withheld");
        let held = Vec::from_iter(held.map(|it| it.cause.clone()));
        let traced = plan::traced_workloads(calibrated, &request.policy)?;
        let mut services = vec![PlannedService::default(); workloads.len()];
        let position = |it: &Deployed| {
            workloads.iter().position(|own| (&own.kind, &own.name) == (&it.kind, &it.name))
        };
        let (sized, application, why_kept) = match outcome {
            Outcome::Feasible(plan, sized) => {
                let application = Application {
                    namespace: namespace.map(Into::into),
                    objective: Vec::from_iter(plan.objectives.iter().map(|it| it.label()))
                        .join(", "),
                    rps: plan.rps,
                    current_ms: plan.objectives.first().and_then(|it| it.current_ms),
                    cost_curve: plan.cost_curve,
                };
                (sized, Some(application), "no smaller pods are as fast as today's".into())
            }
            Outcome::Infeasible(_) if keeps_today => {
                (Vec::new(), None, "no smaller pods are as fast as today's".into())
            }
            Outcome::Infeasible(why) => (Vec::new(), None, why.headline()),
        };
        // Another service's cut may count on the pods that such an HPA would add.
        let needs_more_pods = keeps_today && sized.iter().any(|it| it.hpa.is_some() && it.grows);
        for (workload, has_heap) in &traced {
            let Some(at) = position(workload) else { continue };
            let kept = CpuSource::Latency {
                request: workload.pods().request,
                hpa: None,
                reason: format!("It stays, since {why_kept}."),
            };
            let source = match sized.iter().find(|it| position(&it.old) == Some(at)) {
                Some(it) if it.is_held && !it.grows => CpuSource::Usage,
                // Today's pods burst up to their limit, within which the plan has stayed.
                Some(it) if keeps_today && (it.grows || needs_more_pods) => kept,
                Some(it) => source_of(it).unwrap_or(kept),
                None => kept,
            };
            services[at] = PlannedService { source, has_heap: *has_heap };
        }
        Ok((Planned { services, application }, held))
    }
}

/// `None` if the plan gives an HPA a metric that it does not have. A scan changes only sizes and targets.
fn source_of(sized: &SizedWorkload) -> Option<CpuSource> {
    let adds_metric = sized.old.autoscaler.as_ref().is_some_and(|it| it.cpu_target.is_none());
    let (request, reason) = (sized.new.pods().request, sized.reason.clone());
    (!adds_metric).then_some(CpuSource::Latency { request, hpa: sized.hpa, reason })
}
