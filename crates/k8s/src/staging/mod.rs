//! Gives the Deployments of a staging namespace an allocation, and waits until it is in force.
//!
//! A sample must starve pods on purpose, so its changes go to the actuator without the guard.

mod state;

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::json;
use tailfit_core::{Cores, Deployed, Millis};
use tailfit_inputs::{InputError, Source};
use tailfit_sources::Interrupt;

use crate::access::{self, Permission};
use crate::connection::{ConnectError, Connection};
use crate::kinds::{WorkloadName, api, deployments, list};
use crate::manifests::read_manifests;
use crate::pod::WorkloadPod;
use crate::{ApiError, Result, Snapshot, Workload, actuator, pod_metrics};
use state::Difference;
pub use state::WorkloadState;

/// What sampling needs in its namespace.
pub const PERMISSIONS: [Permission; 4] = [
    ("apps", "deployments", &["list", "patch"]),
    ("autoscaling", "horizontalpodautoscalers", &["list"]),
    ("", "pods", &["list"]),
    ("", "pods/resize", &["patch"]),
];
const PARALLEL_WRITES: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(400);

/// Why the namespace could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum StagingError {
    /// A call failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// Its Deployments cannot be read.
    #[error(transparent)]
    Manifests(#[from] InputError),
    /// The workload is not there, or is of a kind that cannot be sized.
    #[error("the namespace has no Deployment named {0}")]
    Absent(String),
    /// The pods did not become what was asked for.
    #[error("{0}")]
    NotInForce(String),
    /// The user asked to stop.
    #[error("interrupted")]
    Interrupted,
}

/// The CPU that one pod's main container used.
#[derive(Clone, Copy, Debug)]
pub struct PodUse {
    /// The mean.
    pub used: Cores,
    /// When that window began and ended, since 1970.
    pub times: [Millis; 2],
}

/// One namespace of one cluster. Switching the current context afterwards does not affect it.
pub struct Staging {
    connection: Connection,
    /// The namespace.
    pub namespace: String,
}

impl Staging {
    /// Without `context`, it uses the current one.
    pub fn new(context: Option<&str>, namespace: &str) -> Result<Self, ConnectError> {
        Ok(Self { connection: Connection::new(context)?, namespace: namespace.into() })
    }

    /// The name of the context, which is empty in a pod.
    pub fn context(&self) -> &str {
        self.connection.context.as_deref().unwrap_or_default()
    }

    /// The Deployments, each with its autoscaler. StatefulSets are left out: more pods would leave
    /// volumes behind, and a starved one may never roll back.
    pub fn deployed(&self) -> Result<Vec<Deployed>, StagingError> {
        let (Connection { runtime, client, .. }, scope) =
            (&self.connection, Some(&*self.namespace));
        let objects = runtime.block_on(async {
            let deployments = list(&api::<Deployment>(client, scope), "").await?;
            let hpas = list(&api::<HorizontalPodAutoscaler>(client, scope), "").await?;
            Ok::<_, ApiError>(json!([deployments, hpas]))
        })?;
        let name = format!("the namespace {}", self.namespace);
        Ok(read_manifests(&[Source::memory(name, objects.to_string())])?)
    }

    /// The state of these workloads now.
    pub fn states(&self, chosen: &[&Deployed]) -> Result<Vec<WorkloadState>, StagingError> {
        let Connection { runtime, client, .. } = &self.connection;
        let (snapshot, can_resize) =
            (self.snapshot()?, runtime.block_on(access::resizes_in_place(client))?);
        let state = |it: &&Deployed| {
            Ok(WorkloadState::of(&find(&snapshot, &it.name)?, &it.main.name, can_resize))
        };
        chosen.iter().map(state).collect()
    }

    /// Changes the workloads, and waits until every pod is ready at its new size.
    pub fn apply(
        &self,
        wanted: &[WorkloadState],
        timeout: Duration,
        interrupt: &Interrupt,
    ) -> Result<(), StagingError> {
        let deadline = Instant::now() + timeout;
        loop {
            // A pod may go between the list and its patch, a quota may be full until others have
            // gone, and the server may falter. So a fault counts only if it lasts.
            let step = |all: Vec<Difference<'_>>| {
                Some((all.first()?.reason.clone(), self.make_changes(&all)))
            };
            let fault = match self.compare(wanted, step) {
                Ok(None) => return Ok(()),
                Ok(Some((_, Some(denied)))) if denied.message.contains("cannot patch") => {
                    return Err(denied.into());
                }
                Ok(Some((reason, failure))) => {
                    let why = failure.map_or(reason, |it| it.message);
                    StagingError::NotInForce(format!("after {} s, {why}", timeout.as_secs()))
                }
                Err(unlisted) => unlisted.into(),
            };
            if Instant::now() > deadline {
                return Err(fault);
            } else if interrupt.is_raised() {
                return Err(StagingError::Interrupted);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Fails unless the workloads are as `wanted` now.
    pub fn confirm(&self, wanted: &[WorkloadState]) -> Result<(), StagingError> {
        let first = self.compare(wanted, |all| Some(all.into_iter().next()?.reason))?;
        first.map_or(Ok(()), |reason| Err(StagingError::NotInForce(reason)))
    }

    /// Like [`Staging::confirm`], but accepts a pod that has too little CPU to become ready.
    pub fn confirm_specs(&self, wanted: &[WorkloadState]) -> Result<(), StagingError> {
        let needs_change = |it: &Difference<'_>| it.change.is_some();
        let first = self.compare(wanted, |all| Some(all.into_iter().find(needs_change)?.reason))?;
        first.map_or(Ok(()), |reason| Err(StagingError::NotInForce(reason)))
    }

    /// For each workload, the latest readings of those pods that were ready throughout their window.
    pub fn cpu_use(&self, workloads: &[WorkloadState]) -> Result<Vec<Vec<PodUse>>, StagingError> {
        let Connection { runtime, client, .. } = &self.connection;
        let readings = runtime.block_on(pod_metrics::readings(client, &self.namespace))?;
        let snapshot = self.snapshot()?;
        let of_workload = |state: &WorkloadState| {
            let of_pod = |pod: &WorkloadPod| {
                let mut own = readings.iter().filter(|it| it.pod == pod.name());
                let reading = own.find(|it| it.container == state.container)?;
                let (used, times) = (reading.used, [reading.end - reading.window?, reading.end]);
                (pod.ready_since? <= times[0]).then_some(PodUse { used, times })
            };
            Ok(find(&snapshot, &state.name)?.pods.iter().filter_map(of_pod).collect())
        };
        workloads.iter().map(of_workload).collect()
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let Connection { runtime, client, .. } = &self.connection;
        runtime.block_on(Snapshot::list_deployments(client, &self.namespace))
    }

    /// Gives `inspect` each way in which the namespace differs from `wanted`.
    fn compare<T>(
        &self,
        wanted: &[WorkloadState],
        inspect: impl FnOnce(Vec<Difference<'_>>) -> T,
    ) -> Result<T> {
        let snapshot = self.snapshot()?;
        let workloads = Vec::from_iter(wanted.iter().map(|it| find(&snapshot, &it.name)));
        // One workload that is gone must not keep the others from being put back.
        let differences = wanted.iter().zip(&workloads).flat_map(|(state, found)| match found {
            Ok(workload) => state.differences(workload),
            Err(absent) => vec![Difference { reason: absent.to_string(), change: None }],
        });
        Ok(inspect(differences.collect()))
    }

    /// Tries every change, and returns the first failure.
    fn make_changes(&self, differences: &[Difference<'_>]) -> Option<ApiError> {
        let Connection { runtime, client, .. } = &self.connection;
        let changes = Vec::from_iter(differences.iter().flat_map(|it| &it.change));
        let results = changes.chunks(PARALLEL_WRITES).flat_map(|batch| {
            runtime.block_on(join_all(batch.iter().map(|change| actuator::apply(client, change))))
        });
        results.fold(None, |first, result| first.or(result.err()))
    }
}

fn find(snapshot: &Snapshot, name: &str) -> Result<Workload, StagingError> {
    let found = snapshot.workload(&WorkloadName::new(&deployments(), name));
    found.ok_or_else(|| StagingError::Absent(name.into()))
}
