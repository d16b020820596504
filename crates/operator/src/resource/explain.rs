//! What the objectives of a namespace say of one service.

use anyhow::{Result, ensure};
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;

use super::{Condition, ServiceStatus, Status};
use crate::cluster::{Cluster, OBJECTIVE, name};

/// One objective's account of a service.
#[derive(Debug)]
pub struct Account {
    /// The objective's name.
    pub objective: String,
    /// The objective's conditions.
    pub conditions: Vec<Condition>,
    /// The service.
    pub service: ServiceStatus,
}

/// `service` may also be its workload's name. It needs no operator.
pub fn explain(cluster: &dyn Cluster, namespace: &str, service: &str) -> Result<Vec<Account>> {
    let objectives = cluster.list(&OBJECTIVE, Some(namespace), "")?;
    ensure!(
        !objectives.is_empty(),
        "the namespace {namespace} has no LatencyObjective; choose another with --namespace"
    );
    let statuses: Vec<(&str, Status)> =
        objectives.iter().map(|it| (name(it), Status::of(it))).collect();
    ensure!(
        statuses.iter().any(|(_, status)| !status.conditions().is_empty()),
        "no operator has yet looked at an objective in {namespace}; check that one runs, and its namespace and selector"
    );
    let account = |(objective, status): &(&str, Status)| {
        let services = || status.services().iter().enumerate();
        let workloads =
            services().filter_map(|(at, it)| Some((at, it.workload.split_once('/')?.1)));
        let found = best_match(service, services().map(|(at, it)| (at, it.name.as_str())))
            .or_else(|| best_match(service, workloads))?;
        let (conditions, service) =
            (status.conditions().to_vec(), status.services()[found].clone());
        Some(Account { objective: (*objective).into(), conditions, service })
    };
    let accounts: Vec<Account> = statuses.iter().filter_map(account).collect();
    let known =
        listed(statuses.iter().flat_map(|(_, status)| status.services()).map(|it| &it.name));
    ensure!(
        !known.is_empty(),
        "no objective in {namespace} has a model yet; see why with: kubectl --namespace {namespace} describe latencyobjectives"
    );
    ensure!(
        !accounts.is_empty(),
        "no objective in {namespace} has a service named {service:?}; there are {known}"
    );
    Ok(accounts)
}
