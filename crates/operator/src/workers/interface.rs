//! What reconcilers ask of the background workers, and what they get back.

use std::collections::BTreeMap;

use tailfit_core::control::{ArrivalPairs, OwnTime};
use tailfit_core::{Cores, Deployed, Millis, Period, Route};
use tailfit_failures::Risk;
use tailfit_k8s::pod::WorkloadPod;
use tailfit_sources::prometheus::ContainerUse;
use tokio::sync::{oneshot, watch};

use crate::{ModelBundle, ModelKey};

/// The services whose own times are wanted.
pub type Traced = watch::Receiver<Vec<String>>;
/// The risk of each running container, or why that is unknown.
pub type Scores = Result<Vec<Risk>, String>;

/// One poll of the sources.
#[derive(Clone, Debug)]
pub struct Reading {
    /// When it began.
    pub taken: Millis,
    /// The routes of the namespace, or why they are unknown.
    pub requests: Result<Period, String>,
    /// The mean number of calls that each service held, where span metrics show that.
    pub open_calls: BTreeMap<String, f64>,
    /// It is empty if no source knows it.
    pub cpu: ContainerUse,
    /// What the latest traces show, if they were asked for.
    pub traces: Option<Result<RecentTraces, String>>,
}

/// What a few of the newest traces show.
#[derive(Clone, Debug)]
pub struct RecentTraces {
    /// Each service's own time, by its name.
    pub own_times: BTreeMap<String, OwnTime>,
    /// How closely they followed each other.
    pub arrivals: Option<ArrivalPairs>,
}

/// A new scrape of an ingress that is scraped every few seconds.
#[derive(Clone, Debug)]
pub struct FastReading {
    /// When it began.
    pub taken: Millis,
    /// The time between two scrapes.
    pub interval: Millis,
    /// Each service's requests between the last two scrapes.
    pub services: Vec<Route>,
}

impl Reading {
    pub(crate) fn traces(&self) -> Option<&RecentTraces> {
        self.traces.as_ref()?.as_ref().ok()
    }

    pub(crate) fn cpu_of(&self, pod: &WorkloadPod, container: &str) -> Option<Cores> {
        self.cpu.get(&(pod.name().into(), container.into())).copied()
    }
}

/// What to train a model of.
#[derive(Clone, Debug)]
pub struct TrainingJob {
    /// The application, its objectives and its sources.
    pub key: ModelKey,
    /// The workloads that its services may run in.
    pub workloads: Vec<Deployed>,
    /// Whether to fetch the load of the last days too.
    pub needs_past_load: bool,
}

/// No method waits. Each returns a channel, and its work ends when that channel is dropped.
pub trait Workers: Send + Sync {
    /// Polls the sources every 15 s. The readings have the own times of the `traced` services.
    fn poll(&self, key: &ModelKey, traced: Traced) -> watch::Receiver<Option<Reading>>;

    /// Polls the ingress. It never sends unless Prometheus scrapes that every few seconds.
    fn poll_fast(&self, key: &ModelKey) -> watch::Receiver<Option<FastReading>>;

    /// Fetches traces and metrics, and trains on them.
    fn train(&self, job: TrainingJob) -> oneshot::Receiver<Result<ModelBundle, String>>;

    /// Scores the running containers again and again. Without a failure model, it never sends.
    fn score_containers(&self) -> watch::Receiver<Option<Scores>>;
}

/// One reconciler's subscription to readings.
#[derive(Default)]
pub(crate) struct Readings {
    subscription: Option<(ModelKey, watch::Receiver<Option<Reading>>)>,
    fast_subscription: Option<(ModelKey, watch::Receiver<Option<FastReading>>)>,
    traced: watch::Sender<Vec<String>>,
}

impl Readings {
    /// The reading that has come since the last call, if one has. A new `key` starts a new poller.
    pub fn next(
        &mut self,
        workers: &dyn Workers,
        key: &ModelKey,
        traced: Vec<String>,
    ) -> Option<Reading> {
        self.traced.send_replace(traced);
        self.subscription.take_if(|(polled, _)| polled != key);
        let subscribe = || (key.clone(), workers.poll(key, self.traced.subscribe()));
        take_new(&mut self.subscription.get_or_insert_with(subscribe).1)
    }

    /// The same for the fast readings. Without a `key`, their polling stops.
    pub fn next_fast(
        &mut self,
        workers: &dyn Workers,
        key: Option<&ModelKey>,
    ) -> Option<FastReading> {
        self.fast_subscription.take_if(|(polled, _)| Some(&*polled) != key);
        let key = key?;
        let subscribe = || (key.clone(), workers.poll_fast(key));
        take_new(&mut self.fast_subscription.get_or_insert_with(subscribe).1)
    }
}

/// The value that a worker has sent since the last call, if it has sent one.
pub(crate) fn take_new<T: Clone>(receiver: &mut watch::Receiver<Option<T>>) -> Option<T> {
    let latest = receiver.borrow_and_update();
    latest.has_changed().then(|| latest.clone())?
}
