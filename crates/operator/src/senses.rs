//! What the last seconds show: requests and CPU from Prometheus, and each service's own time from traces.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use tailfit_core::control::{OwnTime, SCRAPE};
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{App, Cores, Millis, Period, Service};
use tailfit_inputs::{Source, list, quantity_of, scan_traces};
use tailfit_sources::prometheus::{ContainerUse, MetricsQuery, Poller};
use tailfit_sources::stores::Store;
use tailfit_sources::{Endpoint, TimeRange};
use tailfit_traces::OwnTimes;

use crate::cluster::{Cluster, POD_METRICS, name, text};
use crate::connect::{Connector, Pace};
use crate::moment::{self, minutes};
use crate::resource::Question;
use crate::study::in_our_words;

/// How often it is found out again whose metrics there are, and how often they are scraped.
const LOOKOUT_LIFE: Millis = minutes(10.0);
/// metrics-server is usually a minute behind at most.
const OLDEST_POD_METRICS: Millis = Millis::from_seconds(90.0);
const MOST_TRACES: usize = 200;
/// Exporters send spans in batches, so the newest traces are not whole.
const SPAN_DELAY: Millis = Millis::from_seconds(6.0);

/// Each service's own time, by its name.
pub type Times = BTreeMap<String, OwnTime>;

/// One look at the sources.
#[derive(Clone, Debug)]
pub struct Reading {
    /// When.
    pub taken: Millis,
    /// The routes of the namespace, or why they are unknown.
    pub requests: Result<Period, String>,
    /// It is empty if nothing knows it.
    pub cpu: ContainerUse,
    /// What the last look at traces gave, if they are wanted.
    pub own_times: Option<Result<Times, String>>,
}

/// The sources of one objective.
pub struct Senses {
    question: Question,
    poller: Option<(Poller, Millis)>,
}

impl Senses {
    /// It asks nothing yet.
    pub fn new(question: Question) -> Self {
        Self { question, poller: None }
    }

    /// Where Prometheus has no CPU, that comes from `metrics.k8s.io`.
    pub fn read(&mut self, connector: &Connector, cluster: &dyn Cluster, now: Millis) -> Reading {
        let prometheus = connector.prometheus(&self.question.sources, Pace::Quick);
        let requests = prometheus
            .as_ref()
            .map_err(|error| anyhow!("{error:#}"))
            .and_then(|it| self.requests(it, now));
        let measured = prometheus.ok().zip(self.poller.as_ref());
        let cpu = measured.and_then(|(prometheus, (poller, _))| {
            poller.cpu(&prometheus, moment::timestamp(now)).ok()
        });
        Reading {
            taken: now,
            requests: requests.map_err(|error| in_our_words(&format!("{error:#}"))),
            cpu: cpu
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| pod_metrics(cluster, &self.question.namespace, now)),
            own_times: None,
        }
    }

    fn requests(&mut self, prometheus: &Endpoint, now: Millis) -> Result<Period> {
        if self.poller.is_none() {
            self.poller = Some((self.survey(prometheus, now)?, now));
        }
        let (poller, made) = self.poller.as_ref().context("has no metrics")?;
        let routes = poller.routes(prometheus, moment::timestamp(now));
        let period = Period {
            seconds: poller.window().seconds(),
            routes: routes.as_ref().cloned().unwrap_or_default(),
            ..Period::default()
        };
        if now - *made >= LOOKOUT_LIFE
            && let Ok(poller) = self.survey(prometheus, now)
        {
            self.poller = Some((poller, now));
        }
        routes?;
        let mut services: Vec<&str> = period.routes.iter().map(|it| it.service.as_str()).collect();
        services.sort_unstable();
        services.dedup();
        let entry = &self.question.entry;
        ensure!(
            entry.is_empty() || best_match(entry, services.iter().copied().enumerate()).is_some(),
            "{prometheus}: has no series for the entry {entry:?}, only for {}",
            listed(&services)
        );
        Ok(period)
    }

    fn survey(&self, prometheus: &Endpoint, now: Millis) -> Result<Poller> {
        let (queries, pairs) =
            (self.question.queries().map_err(|it| anyhow!(it))?, self.question.pairs());
        let (namespace, range) = (
            &self.question.namespace,
            TimeRange::ending(moment::timestamp(now), LOOKOUT_LIFE.seconds()),
        );
        Ok(MetricsQuery {
            namespace,
            range,
            step: None,
            queries: &queries,
            workloads: None,
            pairs: &pairs,
        }
        .poller(prometheus)?)
    }

    /// Of these services, in a few of the newest traces.
    pub(crate) fn own_times(
        &self,
        connector: &Connector,
        services: &[String],
        now: Millis,
    ) -> Result<Times> {
        let endpoint = connector.traces(&self.question.sources, Pace::Quick)?;
        let range = TimeRange::ending(moment::timestamp(now - SPAN_DELAY), SCRAPE.seconds());
        let lines =
            Store::detect(&endpoint, range)?.glimpse(&self.question.entry, range, MOST_TRACES)?;
        let mut times = OwnTimes::unordered(&App {
            services: services.iter().map(Service::named).collect(),
            apis: Vec::new(),
        });
        if !lines.trim_ascii().is_empty() {
            scan_traces(&Source::memory(endpoint.to_string(), lines), &mut times)?;
        }
        Ok(services
            .iter()
            .zip(times.take_unordered())
            .filter_map(|(name, time)| Some((name.clone(), time?)))
            .collect())
    }
}

fn pod_metrics(cluster: &dyn Cluster, namespace: &str, now: Millis) -> ContainerUse {
    let pods = cluster.list(&POD_METRICS, Some(namespace), "").unwrap_or_default();
    let fresh = pods.iter().filter(|pod| {
        moment::read(&pod["timestamp"]).is_some_and(|time| now - time < OLDEST_POD_METRICS)
    });
    let containers =
        fresh.flat_map(|pod| list(&pod["containers"]).iter().map(move |it| (name(pod), it)));
    let used = containers.filter_map(|(pod, it)| {
        Some(((pod.into(), text(&it["name"]).into()), Cores(quantity_of(&it["usage"]["cpu"])?)))
    });
    used.collect()
}
