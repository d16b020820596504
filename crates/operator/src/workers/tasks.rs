//! The workers as tokio tasks. Each objective has its own, so a source that hangs delays no other.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use kube::Client;
use serde_json::json;
use tailfit_core::Millis;
use tailfit_core::control::SCRAPE;
use tailfit_failures::Model;
use tailfit_k8s::pod_metrics::cpu_use;
use tailfit_k8s::time::timestamp;
use tailfit_pipeline::NodeOptions;
use tailfit_sources::prometheus::{Containers, Lookback};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::clients::{SourceClients, Timeout};
use super::interface::Traced;
use super::poller::{DETECTION_INTERVAL, SourcePoller, fast_poller};
use super::training::{self, WORDING};
use super::{FastReading, Reading, Scores, TrainingJob, Workers};
use crate::context::locked;
use crate::crd::Sources;
use crate::events::Event;
use crate::{Clock, ModelBundle, ModelKey};

/// Each training holds its traces in memory, so few run at once. With two, one source that hangs does
/// not block all training.
const PARALLEL_JOBS: usize = 2;
/// Pollers start this far apart. Otherwise all would hold a thread and a reply at the same moment.
const POLLER_SPACING: Duration = Duration::from_millis(120);
/// An ingress that is scraped every few seconds is polled this often, or after this many times as long as its
/// query took.
const FAST_POLL_INTERVAL: Duration = Duration::from_secs(1);
const FAST_POLL_BACKOFF: u32 = 10;
/// After such a poll has failed, the next waits this long, so that it adds no load to a server in trouble.
const FAST_POLL_RETRY: Duration = Duration::from_secs(60);
/// Containers are scored once for each step of their metrics, within these bounds.
const SHORTEST_SCORING_INTERVAL: Millis = Millis::from_seconds(2.0);
const LONGEST_SCORING_INTERVAL: Millis = Millis::from_seconds(60.0);

pub(crate) struct BackgroundTasks(Arc<Shared>);

struct Shared {
    client: Client,
    sources: SourceClients,
    /// The failure model, and the namespace whose containers it scores.
    failures: Option<(Model, Option<String>)>,
    clock: Clock,
    /// How far past its quota a pod may run.
    overrun: Millis,
    nodes: NodeOptions,
    jobs: Semaphore,
    /// A training uses every core, so one runs at a time.
    training: Semaphore,
    /// The earliest time at which another poller may start.
    next_poller: Mutex<Instant>,
}

impl BackgroundTasks {
    pub fn new(
        client: Client,
        sources: SourceClients,
        failures: Option<(Model, Option<String>)>,
        clock: Clock,
        overrun: Millis,
        nodes: NodeOptions,
    ) -> Self {
        let (jobs, training) = (Semaphore::new(PARALLEL_JOBS), Semaphore::new(1));
        let next_poller = Mutex::new(Instant::now());
        let shared = Shared {
            client,
            sources,
            failures,
            clock,
            overrun,
            nodes,
            jobs,
            training,
            next_poller,
        };
        Self(Arc::new(shared))
    }
}

impl Workers for BackgroundTasks {
    fn poll(&self, key: &ModelKey, traced: Traced) -> watch::Receiver<Option<Reading>> {
        let (sender, readings) = watch::channel(None);
        tokio::spawn(self.0.clone().poll(key.clone(), traced, sender));
        readings
    }

    fn poll_fast(&self, key: &ModelKey) -> watch::Receiver<Option<FastReading>> {
        let (sender, readings) = watch::channel(None);
        let (shared, key) = (self.0.clone(), Arc::new(key.clone()));
        tokio::spawn(async move {
            while !sender.is_closed() {
                // The usual readings report what is wrong with Prometheus.
                if shared.poll_fast(key.clone(), &sender).await.is_err() {
                    sleep(FAST_POLL_RETRY).await;
                }
            }
        });
        readings
    }

    fn train(&self, job: TrainingJob) -> oneshot::Receiver<Result<ModelBundle, String>> {
        let (shared, (sender, result)) = (self.0.clone(), oneshot::channel());
        tokio::spawn(async move {
            let _permit = shared.jobs.acquire().await;
            if !sender.is_closed() {
                drop(sender.send(shared.train(job).await));
            }
        });
        result
    }

    fn score_containers(&self) -> watch::Receiver<Option<Scores>> {
        let (sender, scores) = watch::channel(None);
        tokio::spawn(self.0.clone().score_containers(sender));
        scores
    }
}

fn duration(time: Millis) -> Duration {
    Duration::from_secs_f64(time.seconds())
}

impl Shared {
    /// Runs `work` on a thread that may block. A panic on one application's data ends only that work.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let shared = self.clone();
        match tokio::task::spawn_blocking(move || work(&shared)).await {
            Ok(result) => result.map_err(|error| WORDING.text(&format!("{error:#}"))),
            Err(_) => Err("tailfit hit a bug of its own; the operator's log has more".into()),
        }
    }

    /// No poller waits longer than one scrape.
    fn poller_start(&self) -> Instant {
        let (mut next, now) = (locked(&self.next_poller), Instant::now());
        let start =
            Some(*next).filter(|it| (now..now + duration(SCRAPE)).contains(it)).unwrap_or(now);
        *next = start + POLLER_SPACING;
        start
    }

    async fn poll(
        self: Arc<Self>,
        key: ModelKey,
        traced: Traced,
        readings: watch::Sender<Option<Reading>>,
    ) {
        let (poller, mut traces) = (Arc::new(Mutex::new(SourcePoller::new(key.clone()))), None);
        sleep_until(self.poller_start()).await;
        while !readings.is_closed() {
            let (began, taken, own) = (Instant::now(), self.clock.now(), poller.clone());
            let requests = self.blocking(move |it| locked(&own).requests(&it.sources, taken)).await;
            let own = poller.clone();
            let cpu = self.blocking(move |it| Ok(locked(&own).cpu(&it.sources, taken))).await;
            let cpu = match cpu {
                Ok(Some(cpu)) => cpu,
                _ => cpu_use(&self.client, &key.namespace, taken).await.unwrap_or_default(),
            };
            let own = poller.clone();
            let open_calls = match requests {
                Ok(_) => {
                    self.blocking(move |it| Ok(locked(&own).open_calls(&it.sources, taken))).await
                }
                Err(_) => Ok(Default::default()),
            };
            let open_calls = open_calls.unwrap_or_default();
            let reading = Reading { taken, requests, open_calls, cpu, traces: traces.take() };
            readings.send_replace(Some(reading));
            // Traces go into the next reading, so that a slow trace store delays no decision.
            let (services, own) = (traced.borrow().clone(), poller.clone());
            if !services.is_empty() {
                let read =
                    move |it: &Self| locked(&own).traces(&it.sources, &services, it.clock.now());
                traces = Some(self.blocking(read).await);
            }
            sleep_until(began + duration(SCRAPE)).await;
        }
    }

    /// Polls until it is time to detect the histogram and its interval again.
    async fn poll_fast(
        self: &Arc<Self>,
        key: Arc<ModelKey>,
        readings: &watch::Sender<Option<FastReading>>,
    ) -> Result<(), String> {
        let (until, own) = (Instant::now() + duration(DETECTION_INTERVAL), key.clone());
        let poller =
            self.blocking(move |it| fast_poller(&own, &it.sources, it.clock.now())).await?;
        let Some(poller) = poller.map(Arc::new) else {
            sleep_until(until).await;
            return Ok(());
        };
        let (interval, details) = (poller.interval, json!({"namespace": key.namespace}));
        let message =
            format!("Watching for surges at an ingress that is scraped every {interval}.");
        tracing::info!(event = %"FastScrape", %details, "{message}");
        while !readings.is_closed() && Instant::now() < until {
            let (began, taken) = (Instant::now(), self.clock.now());
            let (key, poller) = (key.clone(), poller.clone());
            let read = move |it: &Self| {
                let endpoint = it.sources.prometheus(&key.sources, Timeout::Short)?;
                Ok(poller.services(&endpoint, timestamp(taken))?)
            };
            let services = self.blocking(read).await?;
            // Each scrape is polled several times, and must count once.
            if readings.borrow().as_ref().is_none_or(|last| last.services != services) {
                readings.send_replace(Some(FastReading { taken, interval, services }));
            }
            sleep_until(began + FAST_POLL_INTERVAL.max(began.elapsed() * FAST_POLL_BACKOFF)).await;
        }
        Ok(())
    }

    async fn train(self: &Arc<Self>, job: TrainingJob) -> Result<ModelBundle, String> {
        let (now, fetched) = (self.clock.now(), job.clone());
        let gather = move |it: &Self| training::gather(&fetched, &it.sources, it.overrun, now);
        let (mut gathered, past_calls) = self.blocking(gather).await?;
        gathered.node_options = self.nodes;
        let _permit = self.training.acquire().await;
        self.blocking(move |_| training::train(&job, gathered, &past_calls, now)).await
    }

    async fn score_containers(self: Arc<Self>, scores: watch::Sender<Option<Scores>>) {
        let lookback = Arc::new(Mutex::new(Lookback::default()));
        while self.failures.is_some() && !scores.is_closed() {
            let (began, lookback) = (Instant::now(), lookback.clone());
            let scored = self.blocking(move |it| {
                let Some((model, namespace)) = &it.failures else { return Ok(Default::default()) };
                let endpoint = it.sources.prometheus(&Sources::default(), Timeout::Long)?;
                let containers =
                    Containers { endpoint: &endpoint, namespace: namespace.as_deref(), name: None };
                let (slot, now) = (model.slot.unwrap_or_default(), jiff::Timestamp::now());
                let (history, mut lookback) = (containers.recent(now, model.steps(), slot)?, locked(&lookback));
                if let Some(error) = lookback.update(&containers, (&history, model.steps()), now) {
                    let message = format!("A slow leak may go unseen, since the longer history cannot be read: {error}");
                    Event::warning("NoHistory", message).log();
                }
                Ok((history.slot, model.risks(&history, lookback.histories())?))
            });
            let scored = scored.await;
            let interval = scored.as_ref().map_or(SCRAPE, |(step, _)| {
                step.max(SHORTEST_SCORING_INTERVAL).min(LONGEST_SCORING_INTERVAL)
            });
            scores.send_replace(Some(scored.map(|(_, risks)| risks)));
            sleep_until(began + duration(interval)).await;
        }
    }
}
