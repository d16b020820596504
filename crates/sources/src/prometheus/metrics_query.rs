//! Fetches one namespace's rates, latency, CPU, throttling and pods.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::prose::{counted, listed};
use tailfit_core::{Deployed, Rps, Traffic, Usage, Warning, stats};

use super::cadence::Cadence;
use super::client::{self, Client, Points, Series};
use super::inventory::Inventory;
use super::kube_state::KubeState;
use super::pairing::{self, Versions};
use super::queries::{self, Queries};
use super::{ambiguity, fit, namespaces, peak, promql, requests};
use crate::{Endpoint, SourceError, TimeRange};

/// In seconds. A longer step would hide how the load varies, and a shorter one is mostly noise.
const STEPS: (f64, f64) = (20.0, 300.0);
const MOST_STEPS: f64 = 1440.0;
/// A rate needs two samples, and is steady from about four.
const SCRAPES_IN_STEP: f64 = 4.0;
/// cAdvisor samples unevenly, which makes a rate over only a few of its samples some 5% too low.
const SCRAPES_IN_CPU_STEP: [f64; 2] = [8.0, 12.0];
/// The updates of a request counter that a step needs, and that are ample for a step of CPU.
const UPDATES_IN_STEP: [f64; 2] = [2.0, 6.0];
pub(super) const USUAL_SCRAPE: f64 = 30.0;
/// How many seconds back the twin is compared with what ran, if the pods are known and if not.
const LATELY: [f64; 2] = [3600.0, 600.0];
const NOTABLE_GAPS: f64 = 0.05;

/// What to ask.
pub struct MetricsQuery<'a> {
    /// The namespace.
    pub namespace: &'a str,
    /// The time.
    pub range: TimeRange,
    /// The seconds between two points, if the user has chosen.
    pub step: Option<f64>,
    /// The queries.
    pub queries: &'a Queries,
    /// The user's manifests, which say more than metrics do of each pod's main container.
    pub workloads: Option<&'a [Deployed]>,
    /// Services and their workloads, where names do not tell.
    pub pairs: &'a [(String, String)],
}

/// What Prometheus knows.
pub struct FetchedMetrics {
    /// Whose request metrics were used.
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
    pub fn reach(&self, endpoint: &Endpoint) -> Result<(), SourceError> {
        self.client(endpoint)?.instant("vector(1)", self.range).map(drop)
    }

    /// Whose request metrics the server has.
    pub fn producer(&self, endpoint: &Endpoint) -> Result<&'static str, SourceError> {
        Ok(requests::detect(&self.client(endpoint)?, self.queries, self.range)?.producer)
    }

    /// How many containers have their CPU measured.
    pub fn containers(&self, endpoint: &Endpoint) -> Result<usize, SourceError> {
        let client = self.client(endpoint)?;
        Ok(self.cpu(&client, self.steps(&client, None)?.1, 0)?.len())
    }

    /// Fetches everything. This crate knows no Kubernetes objects, so `rebuild` turns the inventory
    /// into manifests in YAML and the workloads in them.
    pub fn run(
        &self,
        endpoint: &Endpoint,
        rebuild: impl FnOnce(&Inventory) -> Result<(String, Vec<Deployed>), String>,
    ) -> Result<FetchedMetrics, SourceError> {
        let client = self.client(endpoint)?;
        let requests = requests::detect(&client, self.queries, self.range)?.paired(self.pairs);
        let cadence = requests.cadence.as_ref();
        let (step, cpu_step) = self.steps(&client, cadence)?;
        let rates = requests.rates(&client, self.range, step)?;
        let calls = if cpu_step == step {
            rates.clone()
        } else {
            requests.rates(&client, self.range, cpu_step)?
        };
        // Calls are counted late, and CPU can be fitted only to the calls that used it.
        let last_step = calls.values().filter_map(|it| it.keys().next_back()).max();
        let lag = cadence.zip(last_step).map_or(0, |(it, end)| it.lag(*end, cpu_step));
        let cpu = self.cpu(&client, cpu_step, lag)?;
        let kube_state = KubeState::fetch(&client, self.range, self.last(LATELY[0]), step)?;
        let (manifests, rebuilt) =
            rebuild(&kube_state.inventory(&cpu)).map_err(|error| endpoint.error(error))?;
        let paired = self.pair(&rates, &rebuilt);

        let mixed =
            namespaces::mixed(&client, &requests.unscoped, &paired, &kube_state, self.range)?;
        let (measurable, mut warnings) = ambiguity::set_aside(&paired, &mixed, &cpu, &kube_state);
        if let Some(first) = warnings.first().filter(|_| measurable.is_empty()) {
            return Err(
                endpoint.error(format!("shows the CPU per call of no service. {}", first.message))
            );
        }
        let usage = usage(&calls, &measurable, &cpu, &kube_state, cpu_step, &mut warnings);
        if usage.is_empty() {
            let (services, pods) =
                (listed(rates.keys()), listed(rebuilt.iter().map(|it| &it.name)));
            return Err(endpoint.error(format!(
                "counts calls to {services}, and CPU of {pods}, and none of them match; pair them with --map SERVICE=WORKLOAD"
            )));
        }
        let steady = match kube_state
            .unchanged_since(&paired.values().flat_map(Versions::owners).collect())
        {
            Some(since) => self.last((self.range.end.as_second() - since) as f64),
            None => self.last(LATELY[1]),
        };
        // Calls that are counted at its start were served before it, perhaps by other pods.
        let late = cadence.map_or(0, |it| it.lag(steady.end.as_second(), steady.seconds() as i64));
        let steady = self.last(steady.seconds() - late as f64);
        let running = |(service, versions): (&&str, &Versions<'_>)| {
            Some(((*service).to_owned(), versions.running(&rebuilt)?))
        };
        let traffic = Traffic {
            version: Traffic::VERSION,
            whole: requests.period(&client, self.range, &rates)?,
            steady: (steady.seconds() >= step as f64)
                .then(|| requests.period(&client, steady, &rates))
                .transpose()?,
            peaks: peak::find(&client, &requests, self.range, (&rates, step), self.step.is_none())?,
            running: paired.iter().filter(|_| kube_state.is_known()).filter_map(running).collect(),
            throttled: self.throttled(&client, &paired, &kube_state)?,
        };
        warnings.extend(self.doubts(&client, &rates, step));
        let manifests = kube_state.is_known().then_some(manifests);
        Ok(FetchedMetrics { producer: requests.producer, traffic, usage, manifests, warnings })
    }

    pub(super) fn client<'a>(&'a self, endpoint: &'a Endpoint) -> Result<Client<'a>, SourceError> {
        client::check_name("namespace", self.namespace)?;
        Ok(Client::new(endpoint, self.namespace))
    }

    fn last(&self, seconds: f64) -> TimeRange {
        TimeRange::ending(self.range.end, seconds.min(self.range.seconds()))
    }

    /// In seconds: one for rates and sizes, and a longer one for CPU.
    fn steps(
        &self,
        client: &Client<'_>,
        cadence: Option<&Cadence>,
    ) -> Result<(i64, i64), SourceError> {
        let whole = self.range.seconds();
        let seconds = |step: f64| step.min(whole).max(1.0) as i64;
        if let Some(chosen) = self.step {
            return Ok((seconds(chosen), seconds(chosen)));
        }
        let series = format!("container_cpu_usage_seconds_total{}", queries::CONTAINERS);
        let scrape = client.scrape_interval(&series, self.range)?.unwrap_or(USUAL_SCRAPE);
        let update = cadence.map_or(1.0, |it| it.update() as f64);
        let step = (whole / MOST_STEPS).clamp(STEPS.0, STEPS.1).max(scrape * SCRAPES_IN_STEP);
        let step = step.max(update * UPDATES_IN_STEP[0]);
        let [least, ample] = SCRAPES_IN_CPU_STEP.map(|scrapes| step.max(scrape * scrapes));
        let ample = ample.max(update * UPDATES_IN_STEP[1]);
        // Steps of whole updates all count their calls equally late.
        let in_updates = |step: f64| (step / update).floor() * update;
        // With too few steps to show idle CPU, one long step at least gives the right mean.
        let longest = whole / fit::FEWEST_MOMENTS as f64;
        let cpu_step = if longest < least { whole } else { in_updates(longest.min(ample)) };
        Ok((seconds(in_updates(step)), seconds(cpu_step)))
    }

    /// Each step is of the time `lag` seconds earlier.
    fn cpu(&self, client: &Client<'_>, step: i64, lag: i64) -> Result<Series, SourceError> {
        let mut cpu = client.over(&promql::earlier(&self.queries.cpu(), lag), self.range, step)?;
        // The user's own query may have kept the pod's total.
        cpu.retain(|labels, _| !matches!(client::label(labels, "container"), "" | "POD"));
        let query = client.filled(&self.queries.cpu(), step);
        let cause = format!(
            "has no CPU use in the namespace {} {}; check that name and time, and that it scrapes the kubelets' cAdvisor. The query was {query}",
            self.namespace, self.range
        );
        if cpu.is_empty() { Err(client.endpoint.error(cause)) } else { Ok(cpu) }
    }

    fn pair<'a>(
        &'a self,
        rates: &'a BTreeMap<String, Points>,
        rebuilt: &'a [Deployed],
    ) -> BTreeMap<&'a str, Versions<'a>> {
        let is_here =
            |it: &&Deployed| it.namespace.as_deref().is_none_or(|own| own == self.namespace);
        let workloads: Vec<&Deployed> =
            self.workloads.unwrap_or(rebuilt).iter().filter(is_here).collect();
        Versions::of_each(rates.keys(), &workloads, self.pairs)
    }

    fn throttled(
        &self,
        client: &Client<'_>,
        paired: &BTreeMap<&str, Versions<'_>>,
        kube_state: &KubeState,
    ) -> Result<BTreeMap<String, f64>, SourceError> {
        let [all, throttled] =
            self.queries.periods().map(|query| client.coarsely(&query, self.range));
        let (all, throttled) = (all?, throttled?);
        let share = |(service, versions): (&&str, &Versions<'_>)| {
            let sum = |series| {
                versions.pods(series, kube_state).into_iter().flat_map(Points::values).sum::<f64>()
            };
            (sum(&all) > 0.0).then(|| {
                ((*service).to_owned(), (sum(&throttled) / sum(&all)).clamp(0.0, 1.0).abs())
            })
        };
        Ok(paired.iter().filter_map(share).collect())
    }

    fn doubts(
        &self,
        client: &Client<'_>,
        rates: &BTreeMap<String, Points>,
        step: i64,
    ) -> Vec<Warning> {
        let times: BTreeSet<&i64> = rates.values().flat_map(Points::keys).collect();
        let known = times.len() as f64 / (self.range.seconds() / step as f64).floor().max(1.0);
        let latest = times
            .last()
            .and_then(|time| jiff::Timestamp::from_second(**time).ok())
            .unwrap_or_default();
        let gaps = format!(
            "Prometheus has request rates for only {:.0}% of the time asked for, and last at {latest}. The rest is left out, not taken as zero.",
            known * 100.0
        );
        let unusable = format!(
            "{} NaN, infinite or negative, and taken as gaps.",
            match client.unusable.get() {
                1 => "One value was".to_owned(),
                count => format!("{} were", counted(count, "value")),
            }
        );
        let said =
            |it: &String| Warning::new("metrics-doubtful", format!("Prometheus warned: {it}"));
        let mut warnings: Vec<Warning> =
            client.cautions.borrow().iter().take(3).map(said).collect();
        warnings.extend((known < 1.0 - NOTABLE_GAPS).then(|| Warning::new("metrics-gaps", gaps)));
        warnings
            .extend((client.unusable.get() > 0).then(|| Warning::new("metrics-gaps", unusable)));
        warnings
    }
}

fn usage(
    rates: &BTreeMap<String, Points>,
    paired: &BTreeMap<&str, Versions<'_>>,
    cpu: &Series,
    kube_state: &KubeState,
    step: i64,
    warnings: &mut Vec<Warning>,
) -> Vec<Usage> {
    let row = |(service, versions): (&&str, &Versions<'_>)| {
        let calls = rates.get(*service)?;
        let costs = fit::costs(&pairing::moments(calls, &versions.pods(cpu, kube_state), step))?;
        Some(Usage {
            service: (*service).into(),
            cpu_per_call: costs.per_call,
            rps: Some(Rps(stats::mean(calls.values().copied()))),
            idle: costs.idle,
            ..Usage::default()
        })
    };
    let usage: Vec<Usage> = paired.iter().filter_map(row).collect();
    let flat = listed(usage.iter().filter(|it| it.idle.is_none()).map(|it| &it.service));
    let message = format!(
        "The load on each pod of {flat} varied too little to show its idle CPU, so all CPU is put down to calls. A plan for a lower load, or for more pods, may be too small; a longer --since helps."
    );
    warnings.extend((!flat.is_empty()).then(|| Warning::new("idle-unknown", message)));
    usage
}
