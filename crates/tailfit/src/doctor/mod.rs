//! `tailfit doctor`: checks each source, and says how to fix what is missing.

mod checks;
mod cluster;

use anyhow::Result;
use tailfit_core::prose::{counted, listed};
use tailfit_core::{Histogram, Millis, Percentile, Period, Warning};
use tailfit_inputs::Source;
use tailfit_k8s::manifests::fetch_metrics;
use tailfit_pipeline::{Calibrated, Gathered};
use tailfit_report::doctor::{Check, Diagnosis, Status};
use tailfit_sources::TimeRange;
use tailfit_sources::prometheus::{FetchedMetrics, MetricsQuery};
use tailfit_sources::receiver::Receiver;
use tailfit_sources::stores::Store;

use crate::connect::TraceOrigin;
use crate::output::{self, Finished};
use crate::text::{Table, Text};
use crate::wording::FLAGS;
use crate::{args, connect, gather};
use checks::Doctor;

/// A bucket whose bounds are more than this many times apart can hide a twin that is far off.
const WIDE_BUCKET: f64 = 2.0;

pub fn run(args: &args::Doctor) -> Result<Finished> {
    let (mut doctor, range) =
        (Doctor::default(), connect::range(args.live.since, args.live.until)?);
    if args.live.save_inputs.is_some() {
        let message = "doctor saves nothing. Give --save-inputs to plan.";
        doctor.warnings.push(Warning::new("flags-ignored", message));
    }
    output::note(format!("Checking the sources, {range}"));
    let metrics = doctor.metrics(args, range);
    doctor.traces(args, range, metrics);
    doctor.cluster(args);
    doctor.operator(args);
    let has_passed = |check: &Check| check.status != Status::Failed;
    let diagnosis = Diagnosis { ok: doctor.checks.iter().all(has_passed), checks: doctor.checks };
    output::show(args.format.get(), &diagnosis, &doctor.warnings, text)?;
    Ok(if diagnosis.ok { Finished::Done } else { Finished::Failed })
}

impl Doctor {
    fn metrics(&mut self, args: &args::Doctor, range: TimeRange) -> Option<FetchedMetrics> {
        let args::Doctor { live, pairs: args::Pairs { namespace, map: pairs }, .. } = args;
        let Some((url, namespace)) = live.prometheus.as_ref().zip(namespace.as_ref()) else {
            let remedy = "Give --prometheus URL --namespace NAME.";
            self.skip("prometheus", "No address was given.", remedy);
            return None;
        };
        let step = live.step.map(|step| step.as_secs_f64());
        let found = |_: &_| "The file can be read.".into();
        let queries = &match live.queries {
            Some(_) => self.need("queries", live.queries(), found, "Fix the file.")?,
            None => live.queries().ok()?,
        };
        let query = MetricsQuery { namespace, range, step, queries, workloads: None, pairs };
        let reached =
            live.access.prometheus(url).and_then(|it| Ok(query.reach(&it).map(|()| it)?));
        let remedy =
            "Check the address and credentials. From outside a cluster, use kubectl port-forward.";
        let endpoint = self.need("prometheus", reached, |it| format!("{it} answers."), remedy)?;

        let remedy = if live.queries.is_some() {
            "Try the query in Prometheus, and check its labels."
        } else {
            "Add the spanmetrics connector to your OpenTelemetry Collector, or name your own counter in --queries."
        };
        let producer = query.producer(&endpoint);
        let requests = self.need("requests", producer, |it| format!("Counted by {it}."), remedy);
        let remedy = "Check the namespace's name, and scrape /metrics/cadvisor on each kubelet.";
        let found =
            |it: &usize| format!("Measured for {} in that time.", counted(*it, "container"));
        let cpu = self.need("cpu", query.containers(&endpoint), found, remedy);
        requests.and(cpu)?;
        let found = |it: &FetchedMetrics| {
            let services = listed(it.usage.iter().map(|row| &row.service));
            format!("Calls and CPU are paired for {services}.")
        };
        let remedy = "If no service matches a workload, pair them by --map.";
        let mut metrics = self.need("usage", fetch_metrics(&query, &endpoint), found, remedy)?;
        self.warnings.append(&mut metrics.warnings);

        let FetchedMetrics { traffic, manifests, .. } = &metrics;
        let busiest = traffic.peaks.iter().max_by(|a, b| a.1.rps.0.total_cmp(&b.1.rps.0));
        if let Some((service, peak)) = busiest {
            let finding = format!(
                "Rates are known every {} s, so a shorter burst is flattened. The busiest service is {service}, at {} over {} s.",
                peak.resolution_seconds, peak.rps, peak.seconds
            );
            self.note("resolution", Status::Ok, finding, "");
        }
        let p95 = Histogram::pooled(&traffic.whole.routes).percentile(Percentile::P95);
        let no = "No histogram reaches p95, so the twin cannot be checked.";
        let remedy = "Export a histogram with buckets up to your slowest requests.";
        self.either("latency", p95.is_some(), "Histograms reach past p95.", no, remedy);
        if let Some((low, high)) = slowest_bucket(&traffic.whole) {
            let finding = format!("The slowest service's p95 is between {low} and {high}.");
            let remedy = format!(
                "So wide a bucket hides the twin's error. Add bounds about 1.5 times apart between {low} and {high}, in the spanmetrics connector's histogram.explicit.buckets. Or use histogram.exponential, and let Prometheus store native histograms."
            );
            self.either("buckets", high <= low * WIDE_BUCKET, &finding, &finding, &remedy);
        }
        let yes = format!("Counted for {}.", counted(traffic.throttled.len(), "service"));
        let no = "There are no CFS counters. That is right if no container has a CPU limit.";
        let remedy =
            "Keep container_cpu_cfs_periods_total and container_cpu_cfs_throttled_periods_total.";
        self.either("throttling", !traffic.throttled.is_empty(), &yes, no, remedy);
        let yes = "kube-state-metrics gives today's pods.";
        let no = "Nothing gives today's replicas and requests.";
        let remedy = "Install kube-state-metrics, or give --manifests to plan.";
        self.either("pods", manifests.is_some(), yes, no, remedy);
        Some(metrics)
    }

    fn traces(
        &mut self,
        args: &args::Doctor,
        range: TimeRange,
        metrics: Option<FetchedMetrics>,
    ) -> Option<()> {
        if args.traces.is_empty() {
            self.skip("traces", "None were given.", "Give the URL of Jaeger or Tempo, or a file.");
        }
        let mut gathered = Gathered::default();
        for argument in &args.traces {
            match TraceOrigin::of(argument) {
                TraceOrigin::File(source) => gathered.traces.push(source),
                TraceOrigin::Pushed(address) => {
                    let found = |_: &Receiver| format!("{address} is free to listen on.");
                    let bound = Receiver::bind(address);
                    self.need("receiver", bound, found, "Choose another HOST:PORT.");
                }
                TraceOrigin::Store(url) => {
                    let access = &args.live.access;
                    let kind = access
                        .store(url)
                        .and_then(|it| Ok(format!("{it} is {}.", Store::detect(&it, range)?.kind)));
                    self.need("store", kind, String::clone, "Give the address of Jaeger's UI or of Tempo's query API, and any credentials.")?;
                    let measured = metrics.as_ref().map(|it| &it.traffic.whole);
                    let fetched =
                        gather::fetch_traces(url, &args.live, &args.pairs, range, measured);
                    let remedy = "Check that the services export spans, and that --since reaches a time with traffic.";
                    let found = |_: &_| format!("It has traces {range}.");
                    let (name, fetched) = self.need("search", fetched, found, remedy)?;
                    gathered.traces.push(Source::memory(name, fetched.lines));
                }
            }
        }
        gathered.traces.first()?;
        let has_metrics = metrics.is_some_and(|it| gathered.add_metrics(it).is_ok());
        gathered.rebuilt_manifests = None;
        let found = |it: &Calibrated| {
            let traces = counted(it.recording.as_read.traces as usize, "trace");
            format!("{traces} through {}.", counted(it.app().services.len(), "service"))
        };
        let remedy = "Each service must pass the trace's context on, and have the same name in traces and metrics.";
        let calibrated = self.need("traces", gathered.calibrate(), found, remedy)?;
        self.warnings.extend(FLAGS.warnings(&calibrated.diagnostics));

        let have = calibrated.app().trees_in(&calibrated.app().front_door()).count();
        let need = Percentile::P95.requests_needed();
        let enough = format!("{} for a p95, which needs {need}.", counted(have, "request"));
        let remedy = "Use a longer --since, or trace more requests.";
        self.either("sample", have >= need, &enough, &format!("Only {enough}"), remedy);
        has_metrics.then_some(())?;
        let names = match calibrated.names(|id| calibrated.calibration.usage[id].is_none()) {
            Some(names) => Err(format!("The metrics have no usage for {names}.")),
            None => Ok("Every traced service has usage.".into()),
        };
        self.want("names", names, "That is right for a database or an outside API. Otherwise use one name in traces and metrics, and --map for its workload.");
        Some(())
    }
}

/// The bounds of the bucket that holds the highest p95 of any service.
fn slowest_bucket(period: &Period) -> Option<(Millis, Millis)> {
    let bucket = |service: &String| {
        let own = period.routes.iter().filter(|it| it.service == *service);
        let (low, high) = Histogram::pooled(own).bucket_of(Percentile::P95);
        Some((low, high?))
    };
    period.rates.keys().filter_map(bucket).max_by(|a, b| a.1.0.total_cmp(&b.1.0))
}

fn text(diagnosis: &Diagnosis) -> Text {
    let checks = Table::of(&diagnosis.checks)
        .name("STATUS", |it| &it.status)
        .name("CHECK", |it| it.name)
        .prose("FINDING", |it| &it.finding);
    let remedy = |check: &Check| Some(format!("{}: {}", check.name, check.remedy.as_ref()?));
    let is_skipped = |check: &&Check| check.status == Status::Skipped;
    Text::default()
        .table(checks)
        .list("To fix", diagnosis.checks.iter().filter(|it| !is_skipped(it)).filter_map(remedy))
        .list("To check more", diagnosis.checks.iter().filter(is_skipped).filter_map(remedy))
}
