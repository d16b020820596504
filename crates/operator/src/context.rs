//! What all reconcilers share.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kube::core::Selector;
use kube::{Client, Resource};
use tailfit_core::Millis;
use tailfit_k8s::kinds::{Listed, api, none_if_not_found};
use tailfit_k8s::{Cache, Namespaced, Reflector, WorkloadName};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{RwLock, Semaphore};

use crate::crd::{ObjectiveObject, PoolObject};
use crate::events::{Event, Events};
use crate::{Clock, Workers};

/// How many reconcilers may run a model at once. Each holds a copy of its models meanwhile.
const PARALLEL_DECISIONS: usize = 2;

/// Which objectives and pools are an operator's, and how it keeps them.
#[derive(Clone, Debug)]
pub struct Settings {
    /// With none, it watches all namespaces.
    pub namespace: Option<String>,
    /// Selects its objectives and pools by their labels.
    pub selector: Selector,
    /// Where it stores its models and state.
    pub store: Store,
    /// The longest time between two trainings.
    pub retrain_every: Millis,
}

/// Where one operator stores its ConfigMaps.
#[derive(Clone, Debug)]
pub struct Store {
    /// The operator's namespace.
    pub namespace: String,
    /// The operator's name.
    pub operator: String,
}

pub(crate) struct Context {
    /// Sends nothing unless this instance is the leader.
    pub client: Client,
    pub workers: Arc<dyn Workers>,
    pub settings: Settings,
    pub clock: Clock,
    pub cache: Cache,
    /// `objectives` and `pools` include the resources that belong to other operators.
    pub objectives: Arc<Reflector<ObjectiveObject>>,
    pub pools: Arc<Reflector<PoolObject>>,
    /// The UIDs of the pods that are likely to fail, and have asked for a replacement.
    pub failing_pods: Mutex<BTreeSet<String>>,
    /// Whatever may write holds this for reading, so a shutdown waits for the writes under way.
    pub is_stopped: RwLock<bool>,
    decisions: Semaphore,
}

/// One run of a reconciler.
pub(crate) struct Step<'a> {
    pub context: &'a Context,
    pub events: Events,
    pub now: Millis,
    /// The generation of the object's spec.
    pub generation: i64,
}

impl Step<'_> {
    pub fn warn(&mut self, reason: &'static str, message: impl Into<String>) {
        self.events.record(Event::warning(reason, message));
    }
}

fn reflector<K: Namespaced>(client: &Client, namespace: Option<&str>) -> Arc<Reflector<K>> {
    Reflector::new(api(client, namespace), (), |it| it.meta_mut().managed_fields = None)
}

/// No value behind these locks is ever left half changed, so a poisoned lock is still usable.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The workloads that an objective names, even if the rest of its spec is not valid.
pub(crate) fn named_workloads(objective: &ObjectiveObject) -> impl Iterator<Item = WorkloadName> {
    let services = objective.0.iter().flat_map(|it| it.spec.services.values());
    services.filter_map(|it| it.workload.clone()).filter(WorkloadName::has_valid_api_version)
}

impl Context {
    pub fn new(
        client: Client,
        workers: Arc<dyn Workers>,
        settings: Settings,
        clock: Clock,
    ) -> Self {
        let scope = settings.namespace.as_deref();
        Self {
            objectives: reflector(&client, scope),
            pools: reflector(&client, scope),
            cache: Cache::new(client.clone()),
            failing_pods: Mutex::default(),
            is_stopped: RwLock::default(),
            decisions: Semaphore::new(PARALLEL_DECISIONS),
            client,
            workers,
            settings,
            clock,
        }
    }

    /// The objectives of one namespace, or of all. There are none if their CRD is not installed.
    pub async fn objectives_in(&self, namespace: Option<&str>) -> Listed<ObjectiveObject> {
        let mut objectives = none_if_not_found(self.objectives.read().await)?;
        objectives.retain(|it| namespace.is_none() || it.meta().namespace.as_deref() == namespace);
        Ok(objectives)
    }

    /// Runs work that keeps a core busy, without holding up the watches or the lease.
    pub async fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        let _permit = self.decisions.acquire().await;
        match Handle::current().runtime_flavor() {
            RuntimeFlavor::CurrentThread => work(),
            _ => tokio::task::block_in_place(work),
        }
    }
}
