//! Watches the namespaces that are asked for, so that a snapshot costs no call to the API server.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{LimitRange, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ApiResource;
use kube::{Api, Client};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::hpa::Hpa;
use crate::kinds::{WorkloadName, add_kind, api, deployments, scalable, workload_api};
use crate::reflector::{Reflector, Watchable};
use crate::snapshot::Snapshot;
use crate::workload_object::WorkloadObject;
use crate::{Result, managed_fields, pod};

/// The watches of a namespace end once nobody has read them for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(180);
/// A kind that the cluster does not know may be installed later, so it is looked up again this often.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(60);

/// The reflectors of all namespaces.
pub struct Cache {
    client: Client,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    namespaces: BTreeMap<String, Namespace>,
    /// By namespace, the kinds other than Deployment that were ever named there. They are kept,
    /// since a claim outlives the spec that led to it.
    kinds: BTreeMap<String, Vec<ApiResource>>,
    /// By API version and kind, why discovery failed and when.
    unknown: BTreeMap<(String, String), (String, Instant)>,
}

struct Namespace {
    reflectors: Reflectors,
    last_read: Instant,
    /// Dropping it ends the watches.
    tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Reflectors {
    deployments: Arc<Reflector<WorkloadObject>>,
    pods: Arc<Reflector<Pod>>,
    hpas: Arc<Reflector<Hpa>>,
    budgets: Arc<Reflector<PodDisruptionBudget>>,
    limit_ranges: Arc<Reflector<LimitRange>>,
    others: Vec<(ApiResource, Arc<Reflector<WorkloadObject>>)>,
}

fn spawn<K: Watchable>(
    tasks: &mut JoinSet<()>,
    api: Api<K>,
    kind: K::DynamicType,
    trim: fn(&mut K),
) -> Arc<Reflector<K>> {
    let reflector = Reflector::new(api, kind, trim);
    tasks.spawn(reflector.watch().for_each(|_| async {}));
    reflector
}

fn trim<K: Watchable>(object: &mut K) {
    managed_fields::trim(object.meta_mut());
}

impl Namespace {
    fn watch(client: &Client, name: &str) -> Self {
        let (mut tasks, scope) = (JoinSet::new(), Some(name));
        let workloads = workload_api(client, scope, &deployments());
        let reflectors = Reflectors {
            deployments: spawn(&mut tasks, workloads, deployments(), trim),
            pods: spawn(&mut tasks, api(client, scope), (), pod::trim),
            hpas: spawn(&mut tasks, api(client, scope), (), trim),
            budgets: spawn(&mut tasks, api(client, scope), (), trim),
            limit_ranges: spawn(&mut tasks, api(client, scope), (), trim),
            others: Vec::new(),
        };
        Self { reflectors, last_read: Instant::now(), tasks }
    }
}

impl Cache {
    /// It watches nothing until a snapshot is asked for.
    pub fn new(client: Client) -> Self {
        Self { client, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a kind of workload to the snapshots of `namespace`.
    pub fn include(&self, namespace: &str, kind: ApiResource) {
        add_kind(self.state().kinds.entry(namespace.into()).or_default(), kind);
    }

    /// Ends the watches that nobody reads.
    pub fn end_idle_watches(&self) {
        self.state().namespaces.retain(|_, it| it.last_read.elapsed() < IDLE_TIMEOUT);
    }

    /// Ends all watches. A watch whose connection hung in an outage may be out of date with no error.
    pub fn end_watches(&self) {
        self.state().namespaces.clear();
    }

    /// The namespace now, with the kinds of the `named` workloads beside its Deployments.
    pub async fn snapshot(&self, namespace: &str, named: &[WorkloadName]) -> Result<Snapshot> {
        let mut unknown_kind = None;
        for workload in named {
            unknown_kind = unknown_kind.or(self.discover(namespace, workload).await?);
        }
        let all = self.reflectors(namespace);
        let (workloads, pods) = (all.deployments.read().await?, all.pods.read().await?);
        let mut snapshot = Snapshot::new(workloads, pods, all.hpas.read().await?);
        snapshot.add_policies(all.budgets.read().await, all.limit_ranges.read().await)?;
        for (kind, reflector) in &all.others {
            match reflector.read().await {
                // A kind that was uninstalled has no workloads left. If a spec names it, it is looked up again.
                Err(error) if error.is_not_found() => {
                    self.state().kinds.entry(namespace.into()).or_default().retain(|it| it != kind);
                }
                listed => snapshot.add_kind(kind, listed),
            }
        }
        snapshot.fault = snapshot.fault.or(unknown_kind);
        Ok(snapshot)
    }

    /// Includes the workload's kind, or returns why the cluster does not know it.
    async fn discover(&self, namespace: &str, workload: &WorkloadName) -> Result<Option<String>> {
        let key = (workload.api_version.clone(), workload.kind.clone());
        {
            let mut state = self.state();
            state.unknown.retain(|_, (_, asked)| asked.elapsed() < DISCOVERY_INTERVAL);
            let mut known = state.kinds.get(namespace).into_iter().flatten();
            if workload.is_a(&deployments()) || known.any(|it| workload.is_a(it)) {
                return Ok(None);
            } else if let Some((cause, _)) = state.unknown.get(&key) {
                return Ok(Some(cause.clone()));
            }
        }
        match scalable(&self.client, &key.0, &key.1).await {
            Err(error) if error.is_refusal() => {
                self.state().unknown.insert(key, (error.message.clone(), Instant::now()));
                Ok(Some(error.message))
            }
            found => {
                self.include(namespace, found?);
                Ok(None)
            }
        }
    }

    /// Starts the watches that do not run yet.
    fn reflectors(&self, namespace: &str) -> Reflectors {
        let State { namespaces, kinds, .. } = &mut *self.state();
        let start = || Namespace::watch(&self.client, namespace);
        let watched = namespaces.entry(namespace.into()).or_insert_with(start);
        let kinds = kinds.get(namespace).map_or(&[][..], Vec::as_slice);
        for kind in kinds {
            if watched.reflectors.others.iter().all(|(it, _)| it != kind) {
                let workloads = workload_api(&self.client, Some(namespace), kind);
                let reflector = spawn(&mut watched.tasks, workloads, kind.clone(), trim);
                watched.reflectors.others.push((kind.clone(), reflector));
            }
        }
        watched.last_read = Instant::now();
        let mut reflectors = watched.reflectors.clone();
        reflectors.others.retain(|(it, _)| kinds.contains(it));
        reflectors
    }
}
