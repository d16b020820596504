//! A service with its workload, and the bounds on its replicas and its pod size.

use std::collections::BTreeMap;

use tailfit_core::control::{Bounds, Reason};
use tailfit_core::{Cores, Deployed, ServiceId, Usage};
use tailfit_k8s::kinds::controller_of;
use tailfit_k8s::ownership::claim::Mode;
use tailfit_k8s::{Hpa, Snapshot, Workload, WorkloadName};
use tailfit_services::Limits;
use tailfit_services::bindings::{Binding, Policy};

use super::spec::{ServicePolicy, ValidSpec};
use crate::model_bundle::LoadedModel;
use crate::pending_pods::RoomLimit;
use crate::scalable::Scalable;
use crate::workers::Reading;

/// With no HPA and no `maxReplicas`, replicas grow to this many times the user's own. Each pod costs
/// memory and database connections, which tailfit does not see.
const MAX_GROWTH_FACTOR: u32 = 2;
/// A small workload may instead grow by this many pods, if that is more.
const MAX_GROWTH_PODS: u32 = 4;
/// No node has more cores, so larger pods are not checked against the namespace's limits.
const LARGEST_POD: Cores = Cores(1024.0);
/// The share of its limit that a sidecar may use. Above that, it is often throttled.
const MAX_SIDECAR_USE: f64 = 0.7;

/// What one objective does about one service.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ownership {
    /// Its mode is `Recommend`.
    Recommending,
    /// This objective changes it.
    Managed,
    /// The objective of this name changes it, and gives it at least what this one needs.
    Shared(String),
    /// Its mode asks for changes that cannot be made now.
    Held(Reason),
}

pub(super) struct Target {
    pub id: ServiceId,
    pub service: String,
    pub workload: Workload,
    pub policy: ServicePolicy,
    pub ownership: Ownership,
    /// Whether the model knows what its calls cost.
    pub is_modelled: bool,
    /// Set while it is managed and the cluster lacks room for its pods.
    pub room_limit: Option<RoomLimit>,
    /// Whether measurements contradict the twin, so that the model is no evidence for a cut.
    pub is_contradicted: bool,
    pods_for_sidecars: u32,
    keeps_pod_size: bool,
}

/// By service id: first the model's services, and then any that are claimed and that the model lacks.
pub(super) struct Targets(pub Vec<Option<Target>>);

impl Targets {
    pub fn new(
        snapshot: &Snapshot,
        objective: &str,
        spec: &ValidSpec,
        model: Option<&LoadedModel>,
        reading: &Reading,
    ) -> Self {
        let target = |id, service: &str, workload: &WorkloadName, is_measured: bool| {
            let workload = snapshot.workload(workload)?;
            Some(Target {
                id,
                service: service.into(),
                policy: spec.policy(service),
                ownership: Ownership::Recommending,
                // If the container is a guess, the CPU that was measured may be another container's.
                is_modelled: is_measured && !workload.deployed.main_is_guessed,
                room_limit: None,
                is_contradicted: model.is_some_and(|it| it.bundle.twin_check.is_contradicted()),
                pods_for_sidecars: pods_for_sidecars(&workload, reading),
                keeps_pod_size: spec.keep_pod_size,
                workload,
            })
        };
        let services =
            model.iter().flat_map(|it| it.system.app.services.iter().zip(&it.bundle.workloads));
        let mut targets =
            Self(Vec::from_iter(services.enumerate().map(|(id, (service, bound))| {
                bound
                    .as_ref()
                    .and_then(|it| target(id, &service.name, &it.workload, it.is_measured))
            })));
        for (workload, claim) in snapshot.claims() {
            let is_included = targets.iter().any(|it| it.workload.name() == workload);
            if let Some(claim) = claim.filter(|it| it.objective == objective && !is_included) {
                let mut found = target(targets.0.len(), &claim.service, &workload, false);
                // If its service has been given another workload since, this one is released.
                if targets.iter().any(|it| it.service == claim.service) {
                    found.iter_mut().for_each(|it| it.policy = ServicePolicy::default());
                }
                targets.0.push(found);
            }
        }
        targets
    }

    pub fn iter(&self) -> impl Iterator<Item = &Target> + Clone {
        self.0.iter().flatten()
    }

    pub fn managed(&self) -> impl Iterator<Item = &Target> + Clone {
        self.iter().filter(|it| it.is_managed())
    }
}

/// The fewest pods among which every sidecar's measured use fits its CPU limit. The model knows only
/// the main container, and fewer pods also put more load on each sidecar.
fn pods_for_sidecars(workload: &Workload, reading: &Reading) -> u32 {
    let mut full_pods: BTreeMap<&str, f64> = BTreeMap::new();
    for pod in &workload.pods {
        for (sidecar, limit) in pod.sidecar_limits() {
            *full_pods.entry(sidecar).or_default() +=
                reading.cpu_of(pod, sidecar).unwrap_or_default() / limit;
        }
    }
    (full_pods.into_values().fold(0.0, f64::max) / MAX_SIDECAR_USE).ceil() as u32
}

fn replica_bounds(hpa: &Hpa) -> [u32; 2] {
    [hpa.min_replicas().value, hpa.max_replicas().value]
}

impl Target {
    pub fn is_managed(&self) -> bool {
        self.ownership == Ownership::Managed
    }

    /// Zero replicas is how a user, or a tool that runs the pods elsewhere, switches a workload off.
    pub fn is_off(&self) -> bool {
        self.workload.replicas == 0
    }

    /// Whether it gets at least what is decided for it.
    pub fn is_provided_for(&self) -> bool {
        matches!(self.ownership, Ownership::Managed | Ownership::Shared(_))
    }

    pub fn scalable(&self) -> Scalable<'_> {
        let sets_floor = self.is_managed() && self.policy.mode == Mode::Floor;
        Scalable {
            name: &self.service,
            workload: &self.workload,
            floor: self.workload.hpas.first().filter(|_| sets_floor).map(|it| &**it),
            may_resize: self.may_resize(),
            room_limit: self.room_limit.as_ref(),
        }
    }

    /// The replicas that are asked for now, in the workload's spec or as its HPA's floor.
    pub fn asked_replicas(&self) -> u32 {
        self.scalable().replica_field().value
    }

    /// What that field was before tailfit changed it.
    pub fn original_replicas(&self) -> u32 {
        let saved = self.scalable().floor.and(self.workload.claim()).and_then(|it| it.hpa.as_ref());
        saved.map_or(self.workload.original_replicas(), |it| it.manifest.min_replicas().value)
    }

    /// The CPU that it requested before tailfit changed it.
    pub fn original_cpu(&self) -> Cores {
        self.workload.template().request * f64::from(self.original_replicas())
    }

    /// Whether a size is chosen for its pods. A recommendation chooses one wherever acting could.
    fn may_resize(&self) -> bool {
        let has_keda = self.workload.hpas.iter().any(|it| controller_of(&it.metadata).is_some());
        let is_allowed = matches!(self.policy.mode, Mode::Recommend | Mode::ReplicasAndSize);
        let is_possible = !has_keda && self.workload.why_not_resizable().is_none();
        is_allowed && !self.keeps_pod_size && is_possible
    }

    /// What the controller may choose. It counts on no pod that the cluster has no room for.
    pub fn limits(&self) -> Limits {
        self.limits_up_to(self.room_limit.as_ref().map(|it| it.usable))
    }

    /// What the guard allows.
    pub fn bounds(&self) -> Bounds {
        let Limits { min_replicas, max_replicas, min_cpu, max_cpu, .. } =
            self.limits_up_to(self.room_limit.as_ref().map(|it| it.most));
        Bounds { replicas: [min_replicas, max_replicas], request: [min_cpu, max_cpu] }
    }

    /// What to tell the user, if `replicas` is all that the default ceiling allows.
    pub fn at_default_ceiling(&self, replicas: u32) -> Option<Reason> {
        let is_default = self.users_hpa().is_none() && self.policy.replicas[1].is_none();
        (is_default && replicas >= self.limits_up_to(None).max_replicas).then(|| {
            let sentence = format!(
                "It had {} replicas and has no HPA, so it gets no more than {replicas}. Set its maxReplicas to allow more.",
                self.workload.original_replicas()
            );
            Reason::new("default-ceiling", sentence)
        })
    }

    /// Its HPA as the user wrote it.
    fn users_hpa(&self) -> Option<&Hpa> {
        let saved = self.workload.claim().and_then(|it| it.hpa.as_ref()).map(|it| &it.manifest);
        saved.or(self.workload.hpas.first().map(|it| &**it))
    }

    fn limits_up_to(&self, most: Option<u32>) -> Limits {
        // Pods that tailfit added say nothing about how many the service must keep, or may have.
        let fewest = self.users_hpa().map(|it| it.min_replicas().value);
        let replicas = fewest.unwrap_or(self.workload.original_replicas());
        let deployed = Deployed { replicas, ..self.workload.deployed.clone() };
        let default = Binding::new(Some(&deployed), None, false, &Policy::default()).limits;
        let [mut min_replicas, max_replicas] = self.replica_range(&default);
        let sizes = [default.min_cpu, default.max_cpu];
        let [mut min_cpu, max_cpu] = match self.may_resize() {
            true if self.policy.cpu == [None; 2] => sizes,
            true => admitted(overridden(sizes, self.policy.cpu), &default, &deployed),
            false => [self.pod_size(0.0); 2],
        };
        if self.is_contradicted {
            let (replicas, request) = self.uncut_pods();
            min_cpu = min_cpu.max(request).min(max_cpu);
            // Where the spec asks for smaller pods, more of them make up for that.
            let same_cpu = (request * f64::from(replicas) / min_cpu - 1e-9).ceil() as u32;
            let replicas = if self.may_resize() { replicas.max(same_cpu) } else { replicas };
            min_replicas = min_replicas.max(replicas).min(max_replicas);
        }
        let [min_replicas, max_replicas] =
            [min_replicas, max_replicas].map(|it| it.min(most.unwrap_or(it)).max(1));
        Limits { min_replicas, max_replicas, min_cpu, max_cpu, ..default }
    }

    fn replica_range(&self, default: &Limits) -> [u32; 2] {
        let original = self.workload.original_replicas();
        let base = original.max(default.min_replicas).max(self.policy.replicas[0].unwrap_or(0));
        let ceiling =
            base.saturating_mul(MAX_GROWTH_FACTOR).max(base.saturating_add(MAX_GROWTH_PODS));
        // The ceiling stops growth, and is no reason to take away pods that the workload already has.
        let ceiling = ceiling.max(self.workload.replicas).min(default.max_replicas);
        let own = self.users_hpa().map_or([default.min_replicas, ceiling], replica_bounds);
        let [fewest, most] = overridden(own, self.policy.replicas);
        match self.workload.hpas.first().filter(|_| self.policy.mode == Mode::Floor) {
            Some(hpa) => {
                [fewest, most].map(|count| count.max(own[0]).min(hpa.max_replicas().value))
            }
            // A sidecar may be busy at any load, so it never raises the minimum above the user's replicas.
            None => [fewest.max(self.pods_for_sidecars.min(original).min(most)), most],
        }
    }

    /// The fewest replicas and the smallest request that are not a cut: the present ones, or the
    /// user's original ones if those request less CPU.
    fn uncut_pods(&self) -> (u32, Cores) {
        // The median, so that one new pod at the template's size does not set the size of all.
        let (replicas, request) = (self.asked_replicas(), self.pod_size(0.5));
        match request * f64::from(replicas) > self.original_cpu() {
            true => (self.original_replicas(), self.workload.template().request),
            false => (replicas, request),
        }
    }

    /// The quantile `share` of its pods' requests. With no pods, it is the template's request.
    fn pod_size(&self, share: f64) -> Cores {
        let mut sizes = Vec::from_iter(self.workload.pods.iter().filter_map(|pod| pod.request));
        sizes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let size = sizes.get((share * sizes.len() as f64) as usize);
        size.copied().unwrap_or(self.workload.template().request)
    }
}

/// The `wanted` sizes, narrowed to those that the namespace admits. The spec cannot override that.
fn admitted(wanted: [Cores; 2], default: &Limits, deployed: &Deployed) -> [Cores; 2] {
    let largest = wanted[1].max(default.max_cpu).min(LARGEST_POD);
    let usage = Usage { max_pod_cpu: Some(largest), ..Usage::default() };
    let policy = Policy { min_pod_cpu: wanted[0].min(default.min_cpu), ..Policy::default() };
    let allowed = Binding::new(Some(deployed), Some(&usage), false, &policy).limits;
    wanted.map(|size| size.max(allowed.min_cpu).min(allowed.max_cpu))
}

/// A bound that the user gave wins over a default that contradicts it.
fn overridden<T: Copy + PartialOrd>([low, high]: [T; 2], given: [Option<T>; 2]) -> [T; 2] {
    let (low, high) = (given[0].unwrap_or(low), given[1].unwrap_or(high));
    match given[0] {
        _ if low <= high => [low, high],
        Some(_) => [low; 2],
        None => [high; 2],
    }
}
