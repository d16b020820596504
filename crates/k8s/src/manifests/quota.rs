//! ResourceQuotas: which workloads each covers, and how much of it they use.

use k8s_openapi::api::core::v1::{
    ResourceQuota, ResourceQuotaSpec, ScopedResourceSelectorRequirement,
};
use tailfit_core::{Cores, Mebibytes, Quota, Resources};

use super::fields::{ResourceList, check_quantities, entry, may_share_namespace};
use super::workload::ParsedWorkload;
use crate::quantity::amount;

/// Fails unless every bound in it is a quantity.
pub fn checked(quota: ResourceQuota) -> Result<ResourceQuota, String> {
    quota.spec.iter().try_for_each(|spec| check_quantities(&spec.hard))?;
    Ok(quota)
}

/// Records the quota on the workloads that it covers. `unscaled` count towards it too.
pub fn apply(quota: &ResourceQuota, all: &mut [ParsedWorkload], unscaled: &[ParsedWorkload]) {
    let ResourceQuota { metadata, spec, status } = quota.clone();
    let spec = spec.unwrap_or_default();
    let covers = |it: &ParsedWorkload| {
        may_share_namespace(&metadata.namespace, &it.deployed.namespace) && is_in_scope(&spec, it)
    };
    let covered = all.iter().chain(unscaled).filter(|it| covers(it));
    let stated: Resources =
        covered.map(|it| it.deployed.pod_resources() * it.deployed.replicas.into()).sum();
    let quota = Quota {
        name: metadata.name.unwrap_or_default(),
        namespace: metadata.namespace.clone(),
        hard: resources(&spec.hard, f64::INFINITY),
        used: stated.max(resources(&status.unwrap_or_default().used, 0.0)),
    };
    all.iter_mut().filter(|it| covers(it)).for_each(|it| it.deployed.quotas.push(quota.clone()));
}

fn resources(list: &ResourceList, if_absent: f64) -> Resources {
    let least = |keys: &[&str]| {
        let amounts = keys.iter().filter_map(|key| amount(entry(list, key)?));
        amounts.reduce(f64::min).unwrap_or(if_absent)
    };
    Resources {
        cpu: Cores(least(&["cpu", "requests.cpu"])),
        cpu_limit: Cores(least(&["limits.cpu"])),
        memory: Mebibytes::from_bytes(least(&["memory", "requests.memory"])),
        memory_limit: Mebibytes::from_bytes(least(&["limits.memory"])),
        pods: least(&["pods", "count/pods"]),
    }
}

fn is_in_scope(quota: &ResourceQuotaSpec, workload: &ParsedWorkload) -> bool {
    let class = workload.priority_class.as_ref();
    let has_scope = |scope: &String| match scope.as_str() {
        "BestEffort" => workload.deployed.best_effort,
        "NotBestEffort" => !workload.deployed.best_effort,
        "PriorityClass" => class.is_some(),
        "NotTerminating" => true,
        _ => false,
    };
    let meets = |requirement: &ScopedResourceSelectorRequirement| {
        let is_listed = requirement.values.iter().flatten().any(|it| Some(it) == class);
        match (requirement.scope_name.as_str(), requirement.operator.as_str()) {
            ("PriorityClass", "In") => is_listed,
            ("PriorityClass", "NotIn") => !is_listed,
            ("PriorityClass", "DoesNotExist") => class.is_none(),
            _ => has_scope(&requirement.scope_name),
        }
    };
    let requirements = quota.scope_selector.iter().flat_map(|it| &it.match_expressions);
    quota.scopes.iter().flatten().all(has_scope) && requirements.flatten().all(meets)
}
