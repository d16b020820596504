//! Leaves a service unmeasured if its calls and its CPU may not belong together.
//!
//! A wrong CPU per call would look like a measurement, and so could justify a cut.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::matching::pod_owners;
use tailfit_core::prose::listed;
use tailfit_core::{Deployed, Warning};

use super::client::Series;
use super::kube_state::{KubeState, use_by_container};
use super::pairing::ServiceWorkloads;

const CODE: &str = "usage-ambiguous";
/// These often use more CPU than the service that they stand in front of.
const MESH_PROXIES: [&str; 2] = ["istio-proxy", "linkerd-proxy"];

/// The pairs that can be measured, and why the others cannot. `mixed` holds the services whose
/// calls may include those of other namespaces.
pub(super) fn exclude_ambiguous<'a>(
    paired: &BTreeMap<&'a str, ServiceWorkloads<'a>>,
    mixed: &BTreeMap<&str, BTreeSet<String>>,
    cpu: &Series,
    kube_state: &KubeState,
) -> (BTreeMap<&'a str, ServiceWorkloads<'a>>, Vec<Warning>) {
    let (mut measurable, mut warnings) = (paired.clone(), Vec::new());
    if !mixed.is_empty() {
        measurable.retain(|service, _| !mixed.contains_key(service));
        let message = format!(
            "The span metrics of {} do not name their namespace, and workloads of the same name run in {}. The calls of all those namespaces may be added together, so the CPU per call is unknown. Add k8s.namespace.name to the dimensions of the span metrics, or select the namespace in --queries.",
            listed(mixed.keys()),
            listed(BTreeSet::from_iter(mixed.values().flatten())),
        );
        warnings.push(Warning::new(CODE, message));
    }
    let unscraped = kube_state.unscraped(cpu);
    measurable.retain(|service, versions| {
        let is_own = |pod: &&&str| versions.of_pod(pod, kube_state).is_some();
        let missing = listed(unscraped.iter().filter(is_own));
        let busier = versions.workloads().find_map(|it| Some((it, busier_container(it, cpu, kube_state)?)));
        let message = match busier {
            _ if !missing.is_empty() => format!(
                "The calls to {service} are counted, but the CPU of {missing} is not, so its CPU per call is unknown. Scrape cAdvisor on every node."
            ),
            Some((workload, busier)) => format!(
                "The container that serves {service} may be {}, or {busier}, which uses more CPU. So the service's CPU per call is unknown. Name the right container in the annotation kubectl.kubernetes.io/default-container of its manifest.",
                workload.main.name
            ),
            None => return true,
        };
        warnings.push(Warning::new(CODE, message));
        false
    });
    (measurable, warnings)
}

/// The container that uses most CPU, if another was only guessed to be the main one.
fn busier_container<'a>(
    workload: &Deployed,
    cpu: &'a Series,
    kube_state: &KubeState,
) -> Option<&'a str> {
    if !workload.main_is_guessed {
        return None;
    }
    let mut used =
        use_by_container(cpu, |pod| pod_owners(workload).any(|it| *it == kube_state.owner(pod).1));
    let main = used.remove(workload.main.name.as_str())?;
    used.retain(|name, cores| *cores > main && !MESH_PROXIES.contains(name));
    used.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(name, _)| name)
}
