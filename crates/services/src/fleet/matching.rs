//! Pairs the services in traces with the workloads in manifests.

use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{App, Deployed};

/// Why services and workloads cannot be paired.
#[derive(Debug, thiserror::Error)]
pub enum FleetError {
    /// The service is not in the traces.
    #[error("--map names the service {0:?}, which is not in the traces")]
    Service(String),
    /// The workload is not in the manifests, or is there in several namespaces.
    #[error(
        "--map names {0:?}, which is not one workload in the manifests; write NAMESPACE/NAME if several share the name"
    )]
    Workload(String),
    /// Two services were given one workload.
    #[error("the services {0} match one workload, {1}, and tailfit sizes each by itself")]
    Shared(String, String),
    /// A service's name is in several namespaces.
    #[error("the manifests have {0}; choose with --namespace, or --map SERVICE=NAMESPACE/NAME")]
    Ambiguous(String),
    /// Nothing matches.
    #[error(
        "no workload in the manifests ({workloads}) matches a service in the traces ({services}); pair them with --map SERVICE=WORKLOAD"
    )]
    NoMatch {
        /// The workloads.
        workloads: String,
        /// The services.
        services: String,
    },
}

/// Each service's workload: by `pairs`, else by the workload's name, else by one of its aliases.
pub(super) fn match_workloads<'a>(
    app: &App,
    workloads: &'a [Deployed],
    pairs: &[(String, String)],
) -> Result<Vec<Option<&'a Deployed>>, FleetError> {
    let qualified = |form: fn(&str, &str) -> String| -> Vec<String> {
        workloads
            .iter()
            .map(|w| form(w.namespace.as_deref().unwrap_or("default"), &w.name))
            .collect()
    };
    let (paths, hosts) = (
        qualified(|ns, name| format!("{ns}/{name}")),
        qualified(|ns, name| format!("{name}.{ns}")),
    );
    let names = || workloads.iter().map(|workload| workload.name.as_str()).enumerate();
    let aliases = || {
        workloads
            .iter()
            .enumerate()
            .flat_map(|(at, w)| w.aliases.iter().map(move |a| (at, a.as_str())))
    };

    let mut chosen: Vec<Option<usize>> = vec![None; app.services.len()];
    for (service, workload) in pairs {
        let id = app.service_id(service).ok_or_else(|| FleetError::Service(service.clone()))?;
        let found = paths
            .iter()
            .position(|path| path == workload)
            .or_else(|| best_match(workload, names()));
        chosen[id] = Some(found.ok_or_else(|| FleetError::Workload(workload.clone()))?);
    }
    let by_name = |service: &str| {
        hosts.iter().position(|host| host == service).or_else(|| best_match(service, names()))
    };
    for (slot, service) in chosen.iter_mut().zip(&app.services) {
        *slot = slot.or_else(|| by_name(&service.name));
        let namesakes: Vec<&String> =
            names().filter(|(_, name)| *name == service.name).map(|(at, _)| &paths[at]).collect();
        if slot.is_none() && namesakes.len() > 1 {
            return Err(FleetError::Ambiguous(listed(namesakes)));
        }
    }
    for id in 0..chosen.len() {
        let unclaimed =
            best_match(&app.services[id].name, aliases()).filter(|at| !chosen.contains(&Some(*at)));
        chosen[id] = chosen[id].or(unclaimed);
    }

    let services = |fits: &dyn Fn(Option<usize>) -> bool| {
        listed(
            app.services
                .iter()
                .zip(&chosen)
                .filter(|(_, at)| fits(**at))
                .map(|(service, _)| &service.name),
        )
    };
    let is_shared = |at: &usize| chosen.iter().filter(|other| **other == Some(*at)).count() > 1;
    if let Some(at) = chosen.iter().flatten().copied().find(is_shared) {
        return Err(FleetError::Shared(
            services(&|other| other == Some(at)),
            workloads[at].name.clone(),
        ));
    }
    if chosen.iter().all(Option::is_none) {
        return Err(FleetError::NoMatch {
            workloads: listed(names().map(|(_, name)| name)),
            services: services(&|_| true),
        });
    }
    Ok(chosen.into_iter().map(|at| at.map(|at| &workloads[at])).collect())
}
