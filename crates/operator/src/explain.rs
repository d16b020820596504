//! `tailfit explain`: what the objectives of a namespace say about one service.

use anyhow::{Result, ensure};
use kube::{Client, ResourceExt};
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_k8s::kinds::{api, list};

use crate::crd::{Condition, ObjectiveObject, ServiceStatus, Status, status_of};

/// What one objective's status says about a service.
#[derive(Debug)]
pub struct Explanation {
    /// The objective's name.
    pub objective: String,
    /// The objective's conditions.
    pub conditions: Vec<Condition>,
    /// The service.
    pub service: ServiceStatus,
}

/// `service` may also be its workload's name. It needs no operator.
pub async fn explain(client: &Client, namespace: &str, service: &str) -> Result<Vec<Explanation>> {
    let objectives = list(&api::<ObjectiveObject>(client, Some(namespace)), "").await?;
    ensure!(
        !objectives.is_empty(),
        "the namespace {namespace} has no LatencyObjective; choose another with --namespace"
    );
    let statuses: Vec<(String, &Status)> =
        objectives.iter().map(|it| (it.name_any(), status_of(it))).collect();
    ensure!(
        statuses.iter().any(|(_, status)| !status.conditions().is_empty()),
        "no operator has yet looked at an objective in {namespace}; check that one runs, and its namespace and selector"
    );
    let explanation = |(objective, status): &(String, &Status)| {
        let services = || status.services().iter().enumerate();
        let workloads =
            services().filter_map(|(at, it)| Some((at, it.workload.split_once('/')?.1)));
        let found = best_match(service, services().map(|(at, it)| (at, it.name.as_str())))
            .or_else(|| best_match(service, workloads))?;
        let (conditions, service) =
            (status.conditions().to_vec(), status.services()[found].clone());
        Some(Explanation { objective: objective.clone(), conditions, service })
    };
    let explanations: Vec<Explanation> = statuses.iter().filter_map(explanation).collect();
    let known =
        listed(statuses.iter().flat_map(|(_, status)| status.services()).map(|it| &it.name));
    ensure!(
        !known.is_empty(),
        "no objective in {namespace} has a model yet; see why with: kubectl --namespace {namespace} describe latencyobjectives"
    );
    ensure!(
        !explanations.is_empty(),
        "no objective in {namespace} has a service named {service:?}; there are {known}"
    );
    Ok(explanations)
}
