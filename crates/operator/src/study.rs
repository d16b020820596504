//! From a namespace's traces and metrics to a model. It takes many seconds, so it runs apart.

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tailfit_core::matching::Matcher;
use tailfit_core::naming::{best_match, by_name};
use tailfit_core::progress::Silent;
use tailfit_core::prose::{counted, listed};
use tailfit_core::{App, Deployed, Millis, Period, Rps, Usage, Warning};
use tailfit_inputs::{Source, read_traces};
use tailfit_services::bindings::{Binding, Bindings, Policy};
use tailfit_services::control::{SEASON_HISTORY, Sizer};
use tailfit_services::plan::{Planner, TrainingConfig};
use tailfit_services::{System, SystemSummary};
use tailfit_sources::TimeRange;
use tailfit_sources::prometheus::MetricsQuery;
use tailfit_sources::stores::{self, TraceQuery};
use tailfit_traces::{Collector, Reading, calibrate};

use crate::connect::{Connector, Pace};
use crate::gauges::{self, Gauges};
use crate::knowledge::{Knowledge, Place};
use crate::moment;
use crate::resource::{Question, WorkloadName};

const MOST_TRACES: usize = 4000;
/// The newest spans and scrapes may not have arrived.
const SETTLING: Millis = Millis::from_seconds(10.0);
/// Bearings are taken from at most the first of these times the peak, up to the second.
const AROUND_PEAK: [f64; 2] = [0.5, 2.0];
const SEED: u64 = 0;

/// What to make a model of.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// What the model must answer.
    pub question: Question,
    /// The workloads that its services may run in.
    pub workloads: Vec<Deployed>,
    /// Whether the load of the last days is wanted too.
    pub wants_past: bool,
}

/// What the sources show.
pub struct Findings {
    /// Calibrated.
    pub app: App,
    /// By service.
    pub usage: Vec<Option<Usage>>,
    /// The requests of the same time.
    pub period: Period,
    /// What was missing or doubtful.
    pub warnings: Vec<Warning>,
}

pub(crate) fn study(
    assignment: &Assignment,
    connector: &Connector,
    overrun: Millis,
    now: Millis,
) -> Result<Knowledge> {
    let Assignment { question, workloads, .. } = assignment;
    let prometheus = connector.prometheus(&question.sources, Pace::Patient)?;
    let (queries, pairs) = (question.queries().map_err(|it| anyhow!(it))?, question.pairs());
    let end = moment::timestamp(now - SETTLING);
    let range = TimeRange::ending(end, question.history().map_err(|it| anyhow!(it))?.seconds());
    let namespace = &question.namespace;
    let survey = MetricsQuery {
        namespace,
        range,
        step: None,
        queries: &queries,
        workloads: Some(workloads),
        pairs: &pairs,
    };
    let surveyed = tailfit_k8s::manifests::fetch_metrics(&survey, &prometheus)?;
    let (period, mut warnings) = (surveyed.traffic.whole, surveyed.warnings);
    ensure!(
        !gauges::calls(&question.entry, &period).is_empty(),
        "the metrics count no calls to {:?} {range}, only to {}; check spec.entry",
        question.entry,
        listed(period.rates.keys())
    );

    let store = connector.traces(&question.sources, Pace::Patient)?;
    let services = std::slice::from_ref(&question.entry);
    let wanted = TraceQuery {
        range,
        services,
        namespace: Some(namespace),
        most: MOST_TRACES,
        measured: Some(&period),
    };
    let (fetched, mut collector) = (stores::fetch(&store, &wanted)?, Collector::default());
    warnings.extend(fetched.warnings);
    warnings
        .extend(read_traces(&Source::memory(store.to_string(), fetched.lines), &mut collector)?);
    let matcher = Matcher { workloads, pairs: &pairs };
    let reading = Reading { namespace: Some(namespace), matcher, ..Reading::default() };
    let mut recording = collector.repair(&reading)?.finish(Some(&period));
    recording.app.services.iter_mut().for_each(|service| service.overrun = overrun);
    let calibration = calibrate(&mut recording.app, &surveyed.usage)?;
    warnings.extend(recording.warnings.into_iter().chain(calibration.warnings));

    let findings = Findings { app: recording.app, usage: calibration.usage, period, warnings };
    let per_request = findings.entry_calls(&question.entry)?;
    let mut knowledge = findings.learn(assignment, now)?;
    if assignment.wants_past {
        // Without it the forecast is only less far-sighted, and the status says so.
        let range = TimeRange::ending(end, SEASON_HISTORY.seconds() * 1.5);
        let past = survey
            .poller(&prometheus)
            .and_then(|it| it.history(&prometheus, range))
            .unwrap_or_default();
        let calls = by_name(&past, &question.entry).into_iter().flatten();
        knowledge.past_load = calls.map(|(time, rate)| (*time, *rate / per_request)).collect();
    }
    Ok(knowledge)
}

impl Findings {
    /// The calls that the entry gets for each request at the front door.
    fn entry_calls(&self, entry: &str) -> Result<f64> {
        let names = || self.app.services.iter().map(|it| it.name.as_str());
        let visits = best_match(entry, names().enumerate()).map(|id| self.app.served_calls()[id]);
        visits.filter(|it| *it > 0.0).with_context(|| {
            format!("the traces show no service {entry:?}, only {}", listed(names()))
        })
    }

    /// Trains a model for each objective.
    pub fn learn(mut self, assignment: &Assignment, now: Millis) -> Result<Knowledge> {
        let question = &assignment.question;
        let objectives = question.objectives().map_err(|it| anyhow!(it))?;
        for objective in &objectives {
            let (have, need) = (
                self.app.trees_in(&objective.target.scope(&self.app)?).count(),
                objective.target.percentile.requests_needed(),
            );
            ensure!(
                have >= need,
                "there are {} for {objective}, which needs {need}; wait, or raise spec.sources.history",
                counted(have, "trace")
            );
        }
        let per_request = self.entry_calls(&question.entry)?;
        let mean = gauges::total(&gauges::calls(&question.entry, &self.period)) / per_request;
        let steps = || {
            by_name(&self.period.rates, &question.entry)
                .into_iter()
                .flatten()
                .map(|it| *it / per_request)
        };
        let peak = steps().fold(mean, Rps::max);
        let rates = [steps().fold(peak * AROUND_PEAK[0], Rps::min), peak * AROUND_PEAK[1]];
        let gauges = Gauges::new(&self.app, &question.entry, &self.period, mean);

        let mut pairs = question.pairs();
        pairs.retain(|(service, _)| self.app.service_id(service).is_some());
        // The spec's bounds on replicas may allow a single pod a second one.
        let free = |it: &Deployed| Deployed { is_singleton: false, ..it.clone() };
        let workloads = Vec::from_iter(assignment.workloads.iter().map(free));
        let mut bindings =
            Bindings::new(&self.app, &self.usage, Some(&workloads), &pairs, &Policy::default())?;
        bindings.keep_to_one_version(&self.app, &self.usage, &Policy::default());
        self.warnings.extend(bindings.warnings.iter().cloned());
        let system = System::new(self.app, bindings.limits());
        if let Err(unreachable) = Planner::new(&system, peak, &objectives, SEED, &Silent)?.reach() {
            let (objective, least) =
                (&objectives[unreachable.objective], unreachable.least_latency);
            bail!(
                "no CPU can meet {objective}, since the least is {least}; tailfit plan shows why"
            );
        }
        let train = |objective| {
            TrainingConfig::new(&system, objective, Sizer::middle(rates), SEED)
                .train(&system, &Silent)
        };
        let models = objectives.iter().map(train).collect::<Result<_, _>>()?;
        let Sizer { mut models, bearings, .. } =
            Sizer::new(&system, &objectives, models, rates, SEED, &Silent)?;

        let place = |(binding, usage): (&Option<Binding>, &Option<Usage>)| {
            let Deployed { api_version, kind, name, .. } = binding.as_ref()?.workload.clone()?;
            Some(Place {
                workload: WorkloadName { api_version, kind, name },
                is_measured: usage.is_some(),
            })
        };
        Ok(Knowledge {
            question: question.clone(),
            trained: now,
            outline: SystemSummary::of(&system),
            models: models
                .iter_mut()
                .map(|it| Ok(BASE64_STANDARD.encode(it.to_bytes()?)))
                .collect::<Result<_>>()?,
            bearings,
            gauges,
            places: bindings.services.iter().zip(&self.usage).map(place).collect(),
            trusts_latency: self.warnings.iter().all(|it| it.code != "latency-unit"),
            warnings: self.warnings.iter().map(|it| in_our_words(&it.message)).collect(),
            past_load: Vec::new(),
        })
    }
}

/// Advice that names a flag of `tailfit plan` must name the field of the spec instead.
pub(crate) fn in_our_words(message: &str) -> String {
    let fields = [
        ("--map SERVICE=WORKLOAD", "spec.services.SERVICE.workload"),
        ("--map", "spec.services.SERVICE.workload"),
        ("--queries", "spec.sources.queries"),
        ("--metrics", "spec.sources.metrics"),
        ("--since", "spec.sources.history"),
    ];
    fields.iter().fold(message.to_owned(), |message, (flag, field)| message.replace(flag, field))
}
