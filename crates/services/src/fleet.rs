//! What runs today, and what a plan may change about it.

use tailfit_core::naming::{best_match, listed};
use tailfit_core::{
    Allocation, App, Cores, Deployed, Millis, Pods, Rps, ServiceId, Usage, Warning,
};

use crate::{Limits, System};

/// An HPA acts only 10% past its target, and a pod at its request cannot show more than 100%.
const AUTOSCALED_UTILIZATION: f64 = 0.85;

/// A `--map` that names nothing.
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

/// The user's choices about sizes and prices.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The size of a pod that no manifest describes.
    pub pod_cpu: Cores,
    /// Whether only replicas may change.
    pub keep_pod_size: bool,
    /// The smallest pod to plan.
    pub min_pod_cpu: Cores,
    /// The highest share of its request that a pod may use.
    pub max_utilization: f64,
    /// The price of a core for an hour.
    pub core_hour_price: f64,
    /// The price of a gibibyte for an hour.
    pub gibibyte_hour_price: f64,
}

impl Default for Policy {
    fn default() -> Self {
        let Limits { min_cpu, max_cpu, max_utilization, .. } = Limits::DEFAULT;
        Self {
            pod_cpu: max_cpu,
            keep_pod_size: false,
            min_pod_cpu: min_cpu,
            max_utilization,
            core_hour_price: 0.032,
            gibibyte_hour_price: 0.004,
        }
    }
}

/// One service under our control.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its workload, if manifests were given.
    pub workload: Option<Deployed>,
    /// Its pods today.
    pub today: Pods,
    /// Whether nothing shows how much CPU it uses, so that it must stay as it is.
    pub unmeasured: bool,
    /// What a plan may do to it.
    pub limits: Limits,
}

/// Each service's place in the cluster, by id. `None` is a service that matches no workload.
#[derive(Clone, Debug)]
pub struct Fleet {
    /// The services.
    pub members: Vec<Option<Member>>,
    /// What did not match, and what a patch cannot do.
    pub warnings: Vec<Warning>,
}

impl Fleet {
    /// `workloads` is `None` without manifests. `pairs` gives workloads to services by hand.
    pub fn new(
        app: &App,
        usage: &[Option<Usage>],
        workloads: Option<&[Deployed]>,
        pairs: &[(String, String)],
        policy: &Policy,
    ) -> Result<Self, FleetError> {
        let matched =
            workloads.map(|workloads| match_workloads(app, workloads, pairs)).transpose()?;
        let cpu = app.cpu_per_request();
        let member = |id: ServiceId| {
            let workload = match &matched {
                Some(matched) => Some(matched[id]?),
                None => None,
            };
            let usage = usage.get(id).and_then(Option::as_ref);
            Some(Member::new(workload, usage, usage.is_none() && cpu[id] == Millis::ZERO, policy))
        };
        let members: Vec<Option<Member>> = (0..app.services.len()).map(member).collect();
        Ok(Self { warnings: warnings(app, &members), members })
    }

    /// The limits of each service.
    pub fn limits(&self) -> Vec<Option<Limits>> {
        self.members.iter().map(|member| member.as_ref().map(|member| member.limits)).collect()
    }

    /// Today's pods, with their real requests and limits.
    pub fn today(&self) -> Allocation {
        Allocation(
            self.members.iter().map(|member| member.as_ref().map(|member| member.today)).collect(),
        )
    }

    /// Today's pods, once the HPAs that scale on CPU have settled at `rate`.
    pub fn today_under(&self, system: &System, rate: Rps) -> Allocation {
        let settled = |(id, member): (usize, &Option<Member>)| {
            let Member { workload, today, .. } = member.as_ref()?;
            let replicas =
                workload.as_ref().filter(|_| today.request > Cores::ZERO).and_then(|workload| {
                    let hpa = workload.autoscaler.as_ref()?;
                    let for_requests =
                        today.request * hpa.cpu_target? - system.app.services[id].idle;
                    let wanted = (system.load(id, rate) / for_requests.max(Cores(1e-9))).ceil();
                    Some(wanted.clamp(hpa.min_replicas.into(), hpa.max_replicas.into()) as u32)
                });
            Some(Pods { replicas: replicas.unwrap_or(today.replicas), ..*today })
        };
        Allocation(self.members.iter().enumerate().map(settled).collect())
    }
}

impl Member {
    fn new(
        workload: Option<&Deployed>,
        usage: Option<&Usage>,
        unmeasured: bool,
        policy: &Policy,
    ) -> Self {
        let today = workload.map_or(Pods::guaranteed(1, policy.pod_cpu), Deployed::pods);
        let size = if today.request > Cores::ZERO { today.request } else { policy.pod_cpu };
        let memory = workload.and_then(Deployed::memory).or(usage.and_then(|usage| usage.memory));
        let max_cpu =
            usage.and_then(|usage| usage.max_pod_cpu).unwrap_or(size.max(Limits::DEFAULT.max_cpu));
        let mut limits = Limits {
            min_replicas: today.replicas.clamp(1, 2),
            min_cpu: policy.min_pod_cpu.min(size).min(max_cpu),
            max_cpu,
            max_utilization: policy.max_utilization,
            overhead: workload.map_or(Cores::ZERO, Deployed::sidecar_cpu)
                + Cores(
                    memory.unwrap_or_default().0 / 1024.0 * policy.gibibyte_hour_price
                        / policy.core_hour_price,
                ),
            ..Limits::DEFAULT
        };
        if let Some(autoscaler) = workload.and_then(|workload| workload.autoscaler.as_ref()) {
            limits.min_replicas = limits.min_replicas.max(autoscaler.min_replicas);
            limits.max_replicas = autoscaler.max_replicas;
            limits.max_utilization = limits.max_utilization.min(AUTOSCALED_UTILIZATION);
        }
        if policy.keep_pod_size || unmeasured || workload.is_some_and(|it| !it.merges_containers())
        {
            limits = limits.with_size(size);
        }
        if unmeasured {
            limits = limits.with_replicas(today.replicas.max(1));
        }
        Self { workload: workload.cloned(), today, unmeasured, limits }
    }
}

/// Each service's workload: by `pairs`, else by the workload's name, else by one of its aliases.
fn match_workloads<'a>(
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

fn warnings(app: &App, members: &[Option<Member>]) -> Vec<Warning> {
    let warn = |code, advice: &str, applies: &dyn Fn(Option<&Member>) -> bool| {
        let services =
            app.services.iter().zip(members).filter(|(_, member)| applies(member.as_ref()));
        let names = listed(services.map(|(service, _)| &service.name));
        (!names.is_empty()).then(|| Warning::new(code, advice.replace("{}", &names)))
    };
    let has = |member: Option<&Member>, trait_: fn(&Deployed) -> bool| {
        member.and_then(|member| member.workload.as_ref()).is_some_and(trait_)
    };
    [
        warn(
            "service-unmatched",
            "No single workload matches {}: modelled as in the traces, and never resized. To pair one, use --map SERVICE=WORKLOAD.",
            &|member| member.is_none(),
        ),
        warn(
            "sidecar-without-request",
            "A sidecar of {} requests no CPU, so its cost is not counted.",
            &|member| has(member, |workload| workload.sidecars.iter().any(|sidecar| sidecar.request.is_none())),
        ),
        warn(
            "size-not-patchable",
            "A patch cannot resize the pods of {} without replacing their containers, so they keep their size.",
            &|member| has(member, |workload| !workload.merges_containers()),
        ),
        warn(
            "best-effort",
            "The pods of {} request nothing. A request would change their QoS class and needs a rollout, so a patch leaves it out: add the planned one by hand.",
            &|member| has(member, |workload| workload.best_effort),
        ),
    ]
    .into_iter()
    .flatten()
    .collect()
}
