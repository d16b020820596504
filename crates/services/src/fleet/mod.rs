//! What runs today, and what a plan may change about it.

mod matching;

use tailfit_core::prose::listed;
use tailfit_core::{
    Allocation, App, Cores, Deployed, Millis, Pods, Rps, ServiceId, Usage, Warning,
};

use crate::{Limits, System};
pub use matching::FleetError;
use matching::match_workloads;

/// A service that has this many pods is taken to need them, to survive the loss of one.
const KEPT_REPLICAS: u32 = 2;
const HOURS_IN_MONTH: f64 = 730.0;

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

impl Policy {
    /// What that much CPU costs for a month.
    pub fn monthly(&self, cpu: Cores) -> f64 {
        cpu.0 * self.core_hour_price * HOURS_IN_MONTH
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
    /// With no workload, it is one pod of the policy's size.
    pub fn new(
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
            min_replicas: today.replicas.clamp(1, workload.map_or(KEPT_REPLICAS, replicas_to_keep)),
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
            limits = limits.autoscaled();
        }
        if policy.keep_pod_size || unmeasured || workload.is_some_and(|it| !it.can_be_resized()) {
            limits = limits.with_size(size);
        }
        if unmeasured {
            limits = limits.with_replicas(today.replicas.max(1));
        }
        Self { workload: workload.cloned(), today, unmeasured, limits }
    }
}

/// One more than a disruption budget requires, or no node could be drained.
fn replicas_to_keep(workload: &Deployed) -> u32 {
    let all =
        if workload.is_stateful() && workload.autoscaler.is_none() { workload.replicas } else { 0 };
    all.max(workload.min_available + 1).max(KEPT_REPLICAS)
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
            "The pods of {} keep their size: a patch would replace a Rollout's containers, and KEDA's thresholds assume the present size.",
            &|member| has(member, |workload| !workload.can_be_resized()),
        ),
        warn(
            "container-guessed",
            "The pods of {} have several containers that could be the service, so the one with the largest request is resized. To choose, set the annotation kubectl.kubernetes.io/default-container.",
            &|member| has(member, |workload| workload.main_is_guessed),
        ),
        warn(
            "scaled-to-zero",
            "The manifests run no pods of {}, but the traces show calls, so a plan starts some.",
            &|member| has(member, |workload| workload.replicas == 0),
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
