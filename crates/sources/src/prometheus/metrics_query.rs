//! Fetches one namespace's rates, latency, CPU, throttling and pods.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::prose::{counted, listed};
use tailfit_core::{CFS_PERIOD, Deployed, Period, Traffic, Usage, Warning, stats};

use super::client::{self, Client, Points, Series};
use super::counter_timing::CounterTiming;
use super::inventory::Inventory;
use super::kube_state::KubeState;
use super::pairing::ServiceWorkloads;
use super::queries::{self, Queries, RequestQueries};
use super::usage::{MeasuredCosts, Services, Steps};
use super::warm_up::{self, WARM_UP_SECONDS, Warmth};
use super::{ambiguity, cpu_fit, namespace_scope, nodes, peak, promql, requests};
use crate::{Endpoint, Result, TimeRange};

/// With a shorter step, rates are mostly noise.
const MIN_STEP_SECONDS: f64 = 20.0;
/// A longer step would hide how the load varies.
const MAX_STEP_SECONDS: f64 = 300.0;
const TARGET_STEP_COUNT: f64 = 1440.0;
/// A rate needs two samples, and is steady from about four.
const SCRAPES_IN_STEP: f64 = 4.0;
/// A time in which every pod was warm must have this many steps to be used alone.
const MIN_WARM_STEPS: f64 = 2.0;
/// cAdvisor samples unevenly, which makes a rate over only a few of its samples about 5% too low.
const MIN_SCRAPES_IN_CPU_STEP: f64 = 8.0;
const AMPLE_SCRAPES_IN_CPU_STEP: f64 = 12.0;
/// These two count the updates of a request counter.
const MIN_UPDATES_IN_STEP: f64 = 2.0;
const AMPLE_UPDATES_IN_CPU_STEP: f64 = 6.0;
pub(super) const DEFAULT_SCRAPE_SECONDS: f64 = 30.0;
/// How far back the twin is compared with measurements, at most.
const MAX_STEADY_SECONDS: f64 = 3600.0;
/// The same when metrics do not show since when the pods have had their size.
const ASSUMED_STEADY_SECONDS: f64 = 600.0;
/// Longer steps blur a pod's first minutes too much to show how it warms up.
const MAX_WARM_UP_STEP_SECONDS: i64 = 120;
/// If rates are missing for more than this share of the time, a warning says so.
const MAX_GAP_SHARE: f64 = 0.05;

/// Which metrics to fetch.
#[derive(Clone, Copy)]
pub struct MetricsQuery<'a> {
    /// The namespace.
    pub namespace: &'a str,
    /// The range of time.
    pub range: TimeRange,
    /// The seconds between two points, if the user has chosen.
    pub step: Option<f64>,
    /// The queries.
    pub queries: &'a Queries,
    /// The user's manifests, which identify each pod's main container better than metrics do.
    pub workloads: Option<&'a [Deployed]>,
    /// Pairs of a service and its workload, for those whose names differ.
    pub pairs: &'a [(String, String)],
}

/// The metrics of one namespace.
pub struct FetchedMetrics {
    /// The producer of the request metrics that were used.
    pub producer: &'static str,
    /// Rates, latency, throttling and pods.
    pub traffic: Traffic,
    /// The costs of each service that could be paired with its pods.
    pub usage: Vec<Usage>,
    /// The workloads that run, as YAML. `None` without kube-state-metrics.
    pub manifests: Option<String>,
    /// What was missing or doubtful.
    pub warnings: Vec<Warning>,
}

impl MetricsQuery<'_> {
    /// Fails unless the server answers a query.
    pub fn reach(&self, endpoint: &Endpoint) -> Result<()> {
        self.client(endpoint)?.instant("vector(1)", self.range).map(drop)
    }

    /// The producer of the request metrics that the server has.
    pub fn producer(&self, endpoint: &Endpoint) -> Result<&'static str> {
        Ok(requests::detect(&self.client(endpoint)?, self.queries, self.range)?.producer)
    }

    /// How many containers have their CPU measured.
    pub fn containers(&self, endpoint: &Endpoint) -> Result<usize> {
        let client = self.client(endpoint)?;
        Ok(self.cpu(&client, self.steps(&client, None)?.1, 0)?.len())
    }

    /// Fetches everything. This crate knows no Kubernetes objects, so `rebuild` turns the inventory
    /// into manifests in YAML and the workloads in them.
    pub fn run(
        &self,
        endpoint: &Endpoint,
        rebuild: impl FnOnce(&Inventory) -> Result<(String, Vec<Deployed>), String>,
    ) -> Result<FetchedMetrics> {
        let client = self.client(endpoint)?;
        let requests =
            requests::detect(&client, self.queries, self.range)?.with_service_map(self.pairs);
        let timing = requests.timing.as_ref();
        let (step, cpu_step) = self.steps(&client, timing)?;
        let rates = requests.rates(&client, self.range, step)?;
        let whole = self.calls_and_cpu(&client, &requests, cpu_step, (&rates, step))?;
        let cpu = &whole.cpu;
        let kube_state =
            KubeState::fetch(&client, self.range, self.last(MAX_STEADY_SECONDS), step)?;
        let (manifests, rebuilt) =
            rebuild(&kube_state.inventory(cpu)).map_err(|error| endpoint.error(error))?;
        let is_here =
            |it: &&Deployed| it.namespace.as_deref().is_none_or(|own| own == self.namespace);
        let workloads = Vec::from_iter(self.workloads.unwrap_or(&rebuilt).iter().filter(is_here));
        let paired = ServiceWorkloads::of_each(rates.keys(), &workloads, self.pairs);

        let mixed =
            namespace_scope::mixed(&client, &requests.unscoped, &paired, &kube_state, self.range)?;
        let (measurable, mut warnings) =
            ambiguity::exclude_ambiguous(&paired, &mixed, cpu, &kube_state);
        if let Some(first) = warnings.first().filter(|_| measurable.is_empty()) {
            let cause = "the CPU per call could not be measured for any service";
            return Err(endpoint.error(format!("{cause}. {}", first.message)));
        }
        let starts = client.coarse_range(&queries::starts(), self.range)?;
        let services = Services { paired: &measurable, kube_state: &kube_state, starts: &starts };
        let start_times = services.start_times();
        let warmth = warm_up::warmth(&start_times, self.range, MIN_WARM_STEPS * step as f64)
            .unless_quiet(&rates);
        let warm = if let Warmth::During(range) = warmth { Self { range, ..*self } } else { *self };
        warnings.extend(warmth_warning(&warmth));
        let MeasuredCosts { mut usage, levels, drift } = match warmth {
            Warmth::During(_) => {
                let (_, cpu_step) = warm.steps(&client, timing)?;
                let no_rates = (&BTreeMap::new(), 0);
                services.usage(
                    &warm.calls_and_cpu(&client, &requests, cpu_step, no_rates)?,
                    &mut warnings,
                )
            }
            _ => services.usage(&whole, &mut warnings),
        };
        let newest_warm = start_times.last().map(|it| it.saturating_add(WARM_UP_SECONDS));
        let has_new_pods = newest_warm > Some(self.range.start.as_second());
        if has_new_pods && warmth != Warmth::Never && step <= MAX_WARM_UP_STEP_SECONDS {
            let fine = self.calls_and_cpu(&client, &requests, step, (&rates, step))?;
            services.add_warm_up(&mut usage, &fine);
        }
        if usage.is_empty() {
            let (services, pods) =
                (listed(rates.keys()), listed(rebuilt.iter().map(|it| &it.name)));
            return Err(endpoint.error(format!(
                "has request metrics for {services} and CPU metrics for {pods}, but no names match; pair them with --map SERVICE=WORKLOAD"
            )));
        }
        let owners = paired.values().flat_map(ServiceWorkloads::owners).collect();
        let steady = match kube_state.unchanged_since(&owners) {
            Some(since) => self.last((self.range.end.as_second() - since) as f64),
            None => self.last(ASSUMED_STEADY_SECONDS),
        };
        // If the costs are those of new pods, so must the latency be that they are checked against.
        let newest_warm = newest_warm.filter(|_| warmth != Warmth::Never);
        let since_warm = newest_warm.map(|it| self.range.end.as_second().saturating_sub(it) as f64);
        let steady =
            self.last(since_warm.map_or(f64::INFINITY, |it| it.max(0.0)).min(steady.seconds()));
        // Calls that are counted at the start of this time were served earlier, perhaps by other
        // pods.
        let late = timing.map_or(0, |it| it.lag(steady.end.as_second(), steady.seconds() as i64));
        let steady = self.last(steady.seconds() - late as f64);
        let running = paired.iter().filter(|_| kube_state.is_known());
        let running = running
            .filter_map(|(name, it)| Some((name.to_string(), it.running(&rebuilt)?)))
            .collect();
        services.add_start(
            &mut usage,
            &client.instant(queries::READY_TIMES, self.range)?,
            &running,
        );
        let steady = Some(steady).filter(|it| it.seconds() >= step as f64);
        let steady_throttled = steady.map(|it| self.throttled_time(&client, it, &services));
        let of_warm = requests.period(&client, warm.range, &BTreeMap::new())?;
        let traffic = Traffic {
            version: Traffic::VERSION,
            whole: Period {
                rates: requests::within(&rates, self.range),
                seconds: self.range.seconds(),
                ..of_warm
            },
            steady: steady.map(|it| requests.period(&client, it, &rates)).transpose()?,
            peaks: peak::find(&client, &requests, self.range, (&rates, step), self.step.is_none())?,
            running,
            throttled: warm.throttled(&client, &paired, &kube_state)?,
            steady_throttled: steady_throttled.transpose()?.unwrap_or_default(),
            cpu: levels,
            cost_drift: drift,
            nodes: nodes::measure(&client, self.range.end),
            warm: (warm.range != self.range)
                .then(|| [warm.range.start, warm.range.end].map(|it| it.as_second())),
        };
        warnings.extend(self.data_warnings(&client, &rates, step));
        let manifests = kube_state.is_known().then_some(manifests);
        Ok(FetchedMetrics { producer: requests.producer, traffic, usage, manifests, warnings })
    }

    pub(super) fn client<'a>(&'a self, endpoint: &'a Endpoint) -> Result<Client<'a>> {
        client::check_name("namespace", self.namespace)?;
        Ok(Client::new(endpoint, self.namespace))
    }

    fn last(&self, seconds: f64) -> TimeRange {
        TimeRange::ending(self.range.end, seconds.min(self.range.seconds()))
    }

    /// Two steps, in seconds: one for rates and sizes, and a longer one for CPU.
    fn steps(&self, client: &Client<'_>, timing: Option<&CounterTiming>) -> Result<(i64, i64)> {
        let whole = self.range.seconds();
        let seconds = |step: f64| step.min(whole).max(1.0) as i64;
        if let Some(chosen) = self.step {
            return Ok((seconds(chosen), seconds(chosen)));
        }
        let series = format!("container_cpu_usage_seconds_total{}", queries::CONTAINERS);
        let scrape =
            client.scrape_interval(&series, self.range.end)?.unwrap_or(DEFAULT_SCRAPE_SECONDS);
        let update = timing.map_or(1.0, |it| it.update_interval() as f64);
        let step = (whole / TARGET_STEP_COUNT)
            .clamp(MIN_STEP_SECONDS, MAX_STEP_SECONDS)
            .max(scrape * SCRAPES_IN_STEP);
        let step = step.max(update * MIN_UPDATES_IN_STEP);
        let [least, ample] = [MIN_SCRAPES_IN_CPU_STEP, AMPLE_SCRAPES_IN_CPU_STEP]
            .map(|scrapes| step.max(scrape * scrapes));
        let ample = ample.max(update * AMPLE_UPDATES_IN_CPU_STEP);
        // When a step is a whole number of updates, every step counts its calls equally late.
        let in_updates = |step: f64| (step / update).floor() * update;
        // With too few steps to show idle CPU, one long step at least gives the right mean.
        let longest = whole / cpu_fit::MIN_STEPS as f64;
        let cpu_step = if longest < least { whole } else { in_updates(longest.min(ample)) };
        Ok((seconds(in_updates(step)), seconds(cpu_step)))
    }

    /// The calls and the CPU at `step`. `known` has rates that were fetched already, with their step.
    fn calls_and_cpu(
        &self,
        client: &Client<'_>,
        requests: &RequestQueries,
        step: i64,
        known: (&BTreeMap<String, Points>, i64),
    ) -> Result<Steps> {
        let calls = if known.1 == step {
            known.0.clone()
        } else {
            requests.rates(client, self.range, step)?
        };
        // Calls are counted some time after they use CPU, so the CPU query is moved back to match.
        let last_step = calls.values().filter_map(|it| it.keys().next_back()).max();
        let lag = requests.timing.as_ref().zip(last_step).map_or(0, |(it, end)| it.lag(*end, step));
        Ok(Steps { cpu: self.cpu(client, step, lag)?, calls, seconds: step })
    }

    /// Each step holds the CPU use of `lag` seconds earlier.
    fn cpu(&self, client: &Client<'_>, step: i64, lag: i64) -> Result<Series> {
        let mut cpu = client.range(&promql::earlier(&self.queries.cpu(), lag), self.range, step)?;
        // The user's own query may have kept the pod's total.
        cpu.retain(|labels, _| !matches!(client::label(labels, "container"), "" | "POD"));
        let query = client.render(&self.queries.cpu(), step);
        let cause = format!(
            "has no CPU use in the namespace {} {}; check the namespace and the time, and that Prometheus scrapes the kubelets' cAdvisor. The query was {query}",
            self.namespace, self.range
        );
        if cpu.is_empty() { Err(client.endpoint.error(cause)) } else { Ok(cpu) }
    }

    fn throttled(
        &self,
        client: &Client<'_>,
        paired: &BTreeMap<&str, ServiceWorkloads<'_>>,
        kube_state: &KubeState,
    ) -> Result<BTreeMap<String, f64>> {
        let [all, throttled] =
            self.queries.periods().map(|query| client.coarse_range(&query, self.range));
        let (all, throttled) = (all?, throttled?);
        let share = |(service, versions): (&&str, &ServiceWorkloads<'_>)| {
            let sum = |series| {
                versions.pods(series, kube_state).into_iter().flat_map(Points::values).sum::<f64>()
            };
            let (all, throttled) = (sum(&all), sum(&throttled));
            (all > 0.0).then(|| (service.to_string(), (throttled / all).clamp(0.0, 1.0).abs()))
        };
        Ok(paired.iter().filter_map(share).collect())
    }

    /// For each service with a limit, the share of all periods in `range` in which a pod was throttled.
    fn throttled_time(
        &self,
        client: &Client<'_>,
        range: TimeRange,
        services: &Services<'_>,
    ) -> Result<BTreeMap<String, f64>> {
        let [_, query] = self.queries.periods();
        let throttled = client.coarse_range(&query, range)?;
        let share = |(service, versions): (&&str, &ServiceWorkloads<'_>)| {
            let pods = versions.pods(&throttled, services.kube_state);
            let each_second = stats::mean(pods.iter().flat_map(|it| it.values()).copied());
            (!pods.is_empty()).then(|| (service.to_string(), each_second * CFS_PERIOD.seconds()))
        };
        Ok(services.paired.iter().filter_map(share).collect())
    }

    fn data_warnings(
        &self,
        client: &Client<'_>,
        rates: &BTreeMap<String, Points>,
        step: i64,
    ) -> Vec<Warning> {
        let times: BTreeSet<&i64> = rates.values().flat_map(Points::keys).collect();
        let known = times.len() as f64 / (self.range.seconds() / step as f64).floor().max(1.0);
        let latest = times.last().and_then(|time| jiff::Timestamp::from_second(**time).ok());
        let latest = latest.unwrap_or_default();
        let gaps = format!(
            "Prometheus has request rates for only {:.0}% of the time asked for. The latest is at {latest}. The gaps are left out, not counted as zero load.",
            known * 100.0
        );
        let from_server =
            |it: &String| Warning::new("metrics-doubtful", format!("Prometheus warned: {it}"));
        let mut warnings: Vec<Warning> =
            client.warnings.borrow().iter().take(3).map(from_server).collect();
        warnings.extend((known < 1.0 - MAX_GAP_SHARE).then(|| Warning::new("metrics-gaps", gaps)));
        let values = match client.invalid_values.get() {
            0 => return warnings,
            1 => "One value was".to_owned(),
            count => format!("{} were", counted(count, "value")),
        };
        let invalid =
            format!("{values} NaN, infinite or negative. Such values are treated as gaps.");
        warnings.push(Warning::new("metrics-gaps", invalid));
        warnings
    }
}

fn warmth_warning(warmth: &Warmth) -> Option<Warning> {
    let message = match warmth {
        Warmth::Throughout => return None,
        Warmth::During(range) => format!(
            "New pods cost more than warm ones, so costs and latency are measured {range}, when every pod was warm."
        ),
        Warmth::Never => "Some pod was new during most of that time, or during its peak. New pods are slower than warm ones, so a plan may be larger than it needs to be.".into(),
    };
    Some(Warning::new("pods-warming", message))
}
