//! Runs the pipeline for an objective, and packs the result as a model bundle.

use anyhow::{Error, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tailfit_core::naming::by_name;
use tailfit_core::{DAY, Deployed, Millis, Rps};
use tailfit_k8s::WorkloadName;
use tailfit_k8s::time::timestamp;
use tailfit_pipeline::control::{self, Request};
use tailfit_pipeline::history::{fetch_memory, history_unread};
use tailfit_pipeline::{Gathered, Input, Wording};
use tailfit_services::SystemSummary;
use tailfit_services::control::SEASON_HISTORY;
use tailfit_sources::TimeRange;
use tailfit_sources::prometheus::MetricsQuery;

use super::TrainingJob;
use super::clients::{SourceClients, Timeout};
use crate::ModelBundle;
use crate::model_bundle::{BoundWorkload, TwinCheck};
use crate::route_mapping::RouteMapping;

const MAX_TRACES: usize = 4000;
/// Spans and scrapes that are newer than this may not have arrived yet.
const INGEST_DELAY: Millis = Millis::from_seconds(10.0);
const MEMORY_DAYS: f64 = 14.0;
const SEED: u64 = 0;

/// The pipeline's advice names the fields of the spec.
pub(super) const WORDING: Wording = Wording(|input| match input {
    Input::Entry => Some("spec.entry"),
    Input::History => Some("spec.sources.history"),
    Input::Metrics => Some("spec.sources.metrics"),
    Input::Queries => Some("spec.sources.queries"),
    Input::ServiceMap => Some("spec.services.SERVICE.workload"),
    _ => None,
});

fn worded(error: tailfit_pipeline::Error) -> Error {
    Error::msg(WORDING.error(&error))
}

/// The job's traces and metrics, and the entry's calls in the last days if the job needs those.
pub(super) fn gather(
    job: &TrainingJob,
    clients: &SourceClients,
    overrun: Millis,
    now: Millis,
) -> Result<(Gathered, Vec<(Millis, Rps)>)> {
    let (key, end) = (&job.key, timestamp(now - INGEST_DELAY));
    let prometheus = clients.prometheus(&key.sources, Timeout::Long)?;
    let store = clients.traces(&key.sources, Timeout::Long)?;
    let query = MetricsQuery {
        namespace: &key.namespace,
        range: TimeRange::ending(end, key.history().map_err(Error::msg)?.seconds()),
        step: None,
        queries: &key.queries().map_err(Error::msg)?,
        workloads: Some(&job.workloads),
        pairs: &key.pairs(),
    };
    let mut gathered =
        control::gather(&prometheus, &store, &query, &key.entry, MAX_TRACES, overrun)
            .map_err(worded)?;
    // Without this history no memory is recommended, which must not stop the work on CPU.
    let weeks = TimeRange::ending(end, MEMORY_DAYS * DAY.seconds());
    match fetch_memory(&prometheus, &key.namespace, weeks, &job.workloads) {
        Ok(history) => gathered.history = Some(history),
        Err(error) => gathered.warnings.push(history_unread(&error)),
    }
    // If this fails, the only effect is that the daily forecast starts later. The status says so.
    let days = TimeRange::ending(end, SEASON_HISTORY.seconds() * 1.5);
    let history = || query.poller(&prometheus).and_then(|it| it.history(&prometheus, days)).ok();
    let past = job.needs_past_load.then(history).flatten().unwrap_or_default();
    Ok((gathered, by_name(&past, &key.entry).cloned().unwrap_or_default()))
}

/// Calibrates the twin, checks it against the metrics, and trains a model for each objective.
/// `past_calls` are the entry's rates at earlier times.
pub fn train(
    job: &TrainingJob,
    gathered: Gathered,
    past_calls: &[(Millis, Rps)],
    now: Millis,
) -> Result<ModelBundle> {
    let key = &job.key;
    let request = Request {
        entry: &key.entry,
        objectives: &key.objectives().map_err(Error::msg)?,
        workloads: &job.workloads,
        pairs: &key.pairs(),
        seed: SEED,
    };
    let mut trained = control::train(gathered, &request).map_err(worded)?;
    let bound = |(workload, is_measured): (Option<Deployed>, bool)| {
        let Deployed { api_version, kind, name, .. } = workload?;
        Some(BoundWorkload { workload: WorkloadName { api_version, kind, name }, is_measured })
    };
    let accuracy = trained.checked.accuracy;
    // A twin that is only too slow sizes too large, and the controller measures latency as it cuts.
    let agrees = match trained.checked.is_contradicted && !trained.checked.is_only_too_slow {
        true => Some(false),
        false => accuracy.iter().any(|it| it.confirms).then_some(true),
    };
    let models = trained.models.iter_mut().map(|it| Ok(BASE64_STANDARD.encode(it.to_bytes()?)));
    let routes =
        RouteMapping::new(&trained.system.app, &key.entry, &trained.period, trained.mean_rate);
    let past_load = past_calls.iter().map(|(time, rate)| (*time, *rate / trained.entry_calls));
    Ok(ModelBundle {
        key: key.clone(),
        trained: now,
        summary: SystemSummary::of(&trained.system),
        models: models.collect::<Result<_>>()?,
        calibration_points: trained.calibration_points,
        routes,
        workloads: trained.workloads.into_iter().zip(trained.is_measured).map(bound).collect(),
        trusts_latency: trained.trusts_latency,
        twin_check: TwinCheck { agrees, summary: accuracy.map(|it| WORDING.text(&it.summary)) },
        memory: trained.memory,
        warnings: trained.diagnostics.iter().map(|it| WORDING.diagnostic(it)).collect(),
        past_load: past_load.collect(),
    })
}
