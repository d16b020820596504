//! Gives the workloads of a staging namespace an allocation, and sees that it is in force.

mod kubectl;
mod state;

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tailfit_core::Deployed;
use tailfit_inputs::list;

use crate::Interrupt;
pub use kubectl::Kubectl;

pub use state::{Size, Workload};

const KINDS: &str = "deployments,pods";
const PARALLEL: usize = 8;
const POLL: Duration = Duration::from_millis(400);

/// Why the cluster could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    /// A command failed.
    #[error("kubectl {action}: {cause}")]
    Kubectl {
        /// Its first words.
        action: String,
        /// What it said.
        cause: String,
    },
    /// The workload is not there, or is of a kind that cannot be sized.
    #[error("the namespace has no Deployment named {0}")]
    Absent(String),
    /// The pods did not become what was asked.
    #[error("{0}")]
    NotInForce(String),
    /// The user asked to stop.
    #[error("interrupted")]
    Interrupted,
}

/// What stands between a workload and its wanted state.
struct Gap {
    reason: String,
    /// The kubectl arguments that close it, if waiting will not.
    mend: Option<Vec<String>>,
}

impl Kubectl {
    /// The state of these workloads now.
    pub fn workloads(&self, chosen: &[&Deployed]) -> Result<Vec<Workload>, ClusterError> {
        let (objects, resizes) = (self.list(KINDS)?, self.resizes_in_place()?);
        let state = |deployed: &&Deployed| {
            let mut workload = Workload {
                kind: deployed.kind.clone(),
                name: deployed.name.clone(),
                container: deployed.main.name.clone(),
                replicas: 0,
                cpu: Size { request: None, limit: None },
                guaranteed: false,
                in_place: false,
            };
            let spec = &find(&workload, &objects)?["spec"];
            let container = workload.container_in(&spec["template"]["spec"]["containers"]);
            let restarts = |policy: &Value| {
                policy["resourceName"] == "cpu" && policy["restartPolicy"] == "RestartContainer"
            };
            let pod = objects.iter().find(|pod| workload.owns(pod));
            workload.guaranteed = pod.is_some_and(|pod| pod["status"]["qosClass"] == "Guaranteed");
            workload.replicas = replicas(spec);
            workload.cpu = Size::of(container);
            // A limit that a resize adds could never be taken away again.
            workload.in_place = resizes
                && workload.cpu.limit.is_some()
                && !list(&container["resizePolicy"]).iter().any(restarts);
            Ok(workload)
        };
        chosen.iter().map(state).collect()
    }

    /// Changes the workloads, and waits until every pod is ready at its new size.
    pub fn apply(
        &self,
        wanted: &[Workload],
        patience: Duration,
        interrupt: &Interrupt,
    ) -> Result<(), ClusterError> {
        let deadline = Instant::now() + patience;
        loop {
            // A pod may go between the listing and its patch, a quota may be full until others have
            // gone, and the server may falter. So a fault counts only if it lasts.
            let fault = match self.gaps(wanted) {
                Ok(gaps) if gaps.is_empty() => return Ok(()),
                Ok(gaps) => match self.mend(&gaps) {
                    Some(denied) if denied.to_string().contains("cannot patch") => {
                        return Err(denied);
                    }
                    refusal => {
                        let why = refusal.map_or(gaps[0].reason.clone(), |it| it.to_string());
                        ClusterError::NotInForce(format!("after {} s, {why}", patience.as_secs()))
                    }
                },
                Err(unlisted) => unlisted,
            };
            if Instant::now() > deadline {
                return Err(fault);
            }
            if interrupt.is_raised() {
                return Err(ClusterError::Interrupted);
            }
            std::thread::sleep(POLL);
        }
    }

    /// Tries every mend, and gives the first refusal.
    fn mend(&self, gaps: &[Gap]) -> Option<ClusterError> {
        let mends: Vec<Vec<&str>> = gaps
            .iter()
            .flat_map(|gap| &gap.mend)
            .map(|args| args.iter().map(String::as_str).collect())
            .collect();
        let mut refusals = Vec::new();
        for batch in mends.chunks(PARALLEL) {
            std::thread::scope(|scope| {
                let running: Vec<_> =
                    batch.iter().map(|args| scope.spawn(|| self.run(args))).collect();
                refusals.extend(running.into_iter().filter_map(|it| it.join().ok()?.err()));
            });
        }
        refusals.into_iter().next()
    }

    /// Fails if the workloads are not as `wanted` now.
    pub fn confirm(&self, wanted: &[Workload]) -> Result<(), ClusterError> {
        let first = self.gaps(wanted)?.into_iter().next();
        first.map_or(Ok(()), |gap| Err(ClusterError::NotInForce(gap.reason)))
    }

    /// The same, but a pod that is too starved to be ready is no fault.
    pub fn confirm_specs(&self, wanted: &[Workload]) -> Result<(), ClusterError> {
        let first = self.gaps(wanted)?.into_iter().find(|gap| gap.mend.is_some());
        first.map_or(Ok(()), |gap| Err(ClusterError::NotInForce(gap.reason)))
    }

    fn gaps(&self, wanted: &[Workload]) -> Result<Vec<Gap>, ClusterError> {
        let objects = self.list(KINDS)?;
        // One workload that is gone must not keep the others from being put back.
        let of = |workload: &Workload| match find(workload, &objects) {
            Ok(object) => workload_gaps(workload, object, &objects),
            Err(error) => vec![Gap { reason: error.to_string(), mend: None }],
        };
        Ok(wanted.iter().flat_map(of).collect())
    }
}

fn find<'a>(workload: &Workload, objects: &'a [Value]) -> Result<&'a Value, ClusterError> {
    let found = objects.iter().find(|object| workload.is(object));
    found.ok_or_else(|| ClusterError::Absent(workload.name.clone()))
}

fn replicas(spec: &Value) -> u32 {
    spec["replicas"].as_u64().unwrap_or(1) as u32
}

fn patch(path: &str, body: &Value) -> Vec<String> {
    vec!["patch".into(), path.into(), "--field-manager=tailfit".into(), format!("--patch={body}")]
}

fn workload_gaps(wanted: &Workload, object: &Value, objects: &[Value]) -> Vec<Gap> {
    let (path, spec) = (wanted.path(), &object["spec"]);
    let template = Size::of(wanted.container_in(&spec["template"]["spec"]["containers"]));
    let mut change = json!({"replicas": wanted.replicas});
    if !wanted.in_place {
        change["template"] = wanted.pod_patch();
    }
    if replicas(spec) != wanted.replicas || !wanted.in_place && template != wanted.cpu {
        let reason = format!("{path} has other replicas or CPU than it was given");
        return vec![Gap { reason, mend: Some(patch(&path, &json!({"spec": change}))) }];
    }
    let is_staying =
        |pod: &&Value| wanted.owns(pod) && pod["metadata"]["deletionTimestamp"].is_null();
    let pods: Vec<&Value> = objects.iter().filter(is_staying).collect();
    let mut gaps: Vec<Gap> = pods.iter().filter_map(|pod| pod_gap(wanted, pod)).collect();
    if pods.len() != wanted.replicas as usize {
        let reason = format!("{path} has {} pods and not {}", pods.len(), wanted.replicas);
        gaps.push(Gap { reason, mend: None });
    }
    gaps
}

fn pod_gap(wanted: &Workload, pod: &Value) -> Option<Gap> {
    let path = format!("pod/{}", pod["metadata"]["name"].as_str().unwrap_or_default());
    let conditions = list(&pod["status"]["conditions"]);
    let gap = |what: &str, mend| {
        let said = conditions.iter().filter_map(|it| it["message"].as_str()).next_back();
        let said = said.map(|message| format!(" ({message})")).unwrap_or_default();
        Some(Gap { reason: format!("{path} {what}{said}"), mend })
    };
    let is_true =
        |kind: &str| conditions.iter().any(|it| it["type"] == kind && it["status"] == "True");
    let size = Size::of(wanted.container_in(&pod["spec"]["containers"]));
    if size != wanted.cpu {
        // A pod shrinks only once it has started, since it may not be able to start on less. One
        // that fits no node must shrink first.
        let may_resize =
            is_true("Ready") || !is_true("PodScheduled") || size.limit < wanted.cpu.limit;
        let resize = [patch(&path, &wanted.pod_patch()), vec!["--subresource=resize".into()]];
        return gap(
            "has not been resized",
            (wanted.in_place && may_resize).then(|| resize.concat()),
        );
    }
    if !is_true("Ready") {
        return gap("is not ready", None);
    }
    // The spec is a wish, and the status is the size in force.
    let in_force = Size::of(wanted.container_in(&pod["status"]["containerStatuses"]));
    (wanted.in_place && in_force.limit != wanted.cpu.limit)
        .then(|| gap("does not have its new size", None))?
}
