//! A service with its workload, and what may be done to it.

use tailfit_core::control::{Bounds, Reason};
use tailfit_core::{Cores, Deployed, Usage};
use tailfit_services::Limits;
use tailfit_services::bindings::{Binding, Policy};

use super::standing::Standing;
use crate::claim::hpa_bounds;
use crate::cluster::{Cluster, Object, controller};
use crate::knowledge::Opened;
use crate::pending::Blockage;
use crate::resource::{Mode, Wish, Wishes, WorkloadName};
use crate::reverts::Lever;
use crate::scene::Scene;
use crate::workload::Workload;

/// With no HPA and no `maxReplicas`, replicas grow to this many times the user's own. Each pod costs
/// memory and connections to databases, which tailfit does not see.
const MOST_GROWTH: u32 = 2;
/// A small workload may grow by this many all the same.
const LEAST_ROOM: u32 = 4;
/// No node has more, so it is not worth asking whether a larger pod is admitted.
const LARGEST_POD: Cores = Cores(1024.0);

pub(super) struct Seat {
    pub service: String,
    pub workload: Workload,
    pub wish: Wish,
    pub standing: Standing,
    /// Whether the model knows what its calls cost.
    pub is_modelled: bool,
    /// What the cluster's lack of room allows, while it is driven.
    pub blockage: Option<Blockage>,
    pub needed_by_sidecars: u32,
    keeps_pod_size: bool,
}

/// By id: first the model's services, and then any that are claimed and that it lacks.
pub(super) struct Seats(pub Vec<Option<Seat>>);

impl Seats {
    pub fn fill(
        cluster: &dyn Cluster,
        scene: &Scene,
        objective: &str,
        wishes: &Wishes,
        model: Option<&Opened>,
    ) -> Self {
        let seat = |service: &str, workload: &WorkloadName, is_modelled: bool| {
            let workload = scene.workload(cluster, workload)?;
            Some(Seat {
                service: service.into(),
                wish: wishes.for_service(service),
                standing: Standing::Advised,
                // The CPU that was measured may be that of another container.
                is_modelled: is_modelled && !workload.deployed.main_is_guessed,
                workload,
                blockage: None,
                needed_by_sidecars: 0,
                keeps_pod_size: wishes.keep_pod_size,
            })
        };
        let places = model
            .into_iter()
            .flat_map(|it| it.system.app.services.iter().zip(&it.knowledge.places));
        let mut seats = Self(Vec::from_iter(places.map(|(service, place)| {
            place.as_ref().and_then(|it| seat(&service.name, &it.workload, it.is_measured))
        })));
        for (workload, claim) in scene.claims() {
            let is_seated = seats.iter().any(|(_, it)| it.workload.name() == workload);
            if let Some(claim) = claim.filter(|it| it.objective == objective && !is_seated) {
                // Its service may have been given another workload since.
                let is_replaced = seats.iter().any(|(_, it)| it.service == claim.service);
                let found = seat(&claim.service, &workload, false);
                seats.0.push(
                    found.map(
                        |it| if is_replaced { Seat { wish: Wish::default(), ..it } } else { it },
                    ),
                );
            }
        }
        seats
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Seat)> + Clone {
        self.0.iter().enumerate().filter_map(|(id, seat)| Some((id, seat.as_ref()?)))
    }
}

impl Seat {
    pub fn is_driven(&self) -> bool {
        self.standing == Standing::Driven
    }

    /// Zero replicas is how a user, or a tool that runs the pods elsewhere, switches a workload off.
    pub fn is_off(&self) -> bool {
        self.workload.replicas == 0
    }

    /// Whether it gets at least what is decided for it.
    pub fn is_provided_for(&self) -> bool {
        matches!(self.standing, Standing::Driven | Standing::Shared(_))
    }

    /// The HPA whose `minReplicas` is driven.
    pub fn floor(&self) -> Option<&Object> {
        self.workload.hpas.first().filter(|_| self.is_driven() && self.wish.mode == Mode::Floor)
    }

    pub fn lever(&self) -> Lever<'_> {
        match self.floor() {
            Some(hpa) => (hpa, "minReplicas", hpa_bounds(hpa)[0]),
            None => self.workload.lever(),
        }
    }

    /// What the lever was before tailfit moved it.
    pub fn own_lever(&self) -> u32 {
        let saved = self.floor().and(self.workload.claim()).and_then(|it| it.hpa.as_ref());
        saved.map_or(self.workload.own_replicas(), |it| hpa_bounds(&it.manifest)[0])
    }

    /// Whether a size is chosen for its pods. Advice chooses one wherever acting could.
    pub fn is_sized(&self) -> bool {
        let is_keda = self.workload.hpas.iter().any(|it| controller(it).is_some());
        let is_allowed = matches!(self.wish.mode, Mode::Recommend | Mode::ReplicasAndSize);
        is_allowed && !self.keeps_pod_size && !is_keda && self.workload.why_fixed().is_none()
    }

    /// What the controller may choose. It counts on no pod that the cluster has no room for.
    pub fn limits(&self) -> Limits {
        self.limits_up_to(self.blockage.as_ref().map(|it| it.usable))
    }

    pub fn bounds(&self) -> Bounds {
        let Limits { min_replicas, max_replicas, min_cpu, max_cpu, .. } =
            self.limits_up_to(self.blockage.as_ref().map(|it| it.most));
        Bounds { replicas: [min_replicas, max_replicas], request: [min_cpu, max_cpu] }
    }

    /// What to tell the user, if `replicas` is all that the default ceiling allows.
    pub fn at_default_ceiling(&self, replicas: u32) -> Option<Reason> {
        let is_default = self.hpa_bounds().is_none() && self.wish.replicas[1].is_none();
        (is_default && replicas >= self.limits_up_to(None).max_replicas).then(|| {
            let sentence = format!(
                "It had {} replicas and has no HPA, so it gets no more than {replicas}. Set its maxReplicas to allow more.",
                self.workload.own_replicas()
            );
            Reason::new("default-ceiling", sentence)
        })
    }

    /// Those of its HPA, as the user wrote it.
    fn hpa_bounds(&self) -> Option<[u32; 2]> {
        let saved = self.workload.claim().and_then(|it| it.hpa.as_ref()).map(|it| &it.manifest);
        saved.or(self.workload.hpas.first().map(|it| &**it)).map(hpa_bounds)
    }

    fn limits_up_to(&self, most: Option<u32>) -> Limits {
        let (workload, hpa, had) =
            (&self.workload, self.hpa_bounds(), self.workload.own_replicas());
        // What tailfit itself has added says nothing of how many the service must keep, or may have.
        let deployed = Deployed {
            replicas: hpa.map_or(had, |[fewest, _]| fewest),
            ..workload.deployed.clone()
        };
        let usual = Binding::new(Some(&deployed), None, false, &Policy::default()).limits;

        let base = had.max(usual.min_replicas).max(self.wish.replicas[0].unwrap_or(0));
        let ceiling = base.saturating_mul(MOST_GROWTH).max(base.saturating_add(LEAST_ROOM));
        // The ceiling stops growth, and is no reason to take away pods that it already has.
        let ceiling = ceiling.max(workload.replicas).min(usual.max_replicas);
        let own = hpa.unwrap_or([usual.min_replicas, ceiling]);
        let mut replicas = overridden(own, self.wish.replicas);
        match workload.hpas.first().filter(|_| self.wish.mode == Mode::Floor) {
            Some(hpa) => replicas = replicas.map(|count| count.max(own[0]).min(hpa_bounds(hpa)[1])),
            // A sidecar may be full whatever the load, so it only keeps pods that the user had.
            None => {
                replicas[0] = replicas[0].max(self.needed_by_sidecars.min(had).min(replicas[1]))
            }
        }
        let [min_cpu, max_cpu] = match self.is_sized() {
            true if self.wish.cpu == [None; 2] => [usual.min_cpu, usual.max_cpu],
            true => admitted(
                overridden([usual.min_cpu, usual.max_cpu], self.wish.cpu),
                &usual,
                &deployed,
            ),
            false => [self.present_size(); 2],
        };
        let [min_replicas, max_replicas] =
            replicas.map(|count| count.min(most.unwrap_or(count)).max(1));
        Limits { min_replicas, max_replicas, min_cpu, max_cpu, ..usual }
    }

    fn present_size(&self) -> Cores {
        let sizes = self.workload.pods.iter().filter_map(|pod| pod.request);
        sizes.reduce(Cores::min).unwrap_or(self.workload.template().request)
    }
}

/// The `wished` sizes, narrowed to those that the namespace admits. Not even the spec may pass those.
fn admitted(wished: [Cores; 2], usual: &Limits, deployed: &Deployed) -> [Cores; 2] {
    let largest = wished[1].max(usual.max_cpu).min(LARGEST_POD);
    let usage = Usage { max_pod_cpu: Some(largest), ..Usage::default() };
    let policy = Policy { min_pod_cpu: wished[0].min(usual.min_cpu), ..Policy::default() };
    let allowed = Binding::new(Some(deployed), Some(&usage), false, &policy).limits;
    wished.map(|size| size.max(allowed.min_cpu).min(allowed.max_cpu))
}

/// A bound that the user gave wins over a usual one that contradicts it.
fn overridden<T: Copy + PartialOrd>([low, high]: [T; 2], given: [Option<T>; 2]) -> [T; 2] {
    let (low, high) = (given[0].unwrap_or(low), given[1].unwrap_or(high));
    match given[0] {
        _ if low <= high => [low, high],
        Some(_) => [low; 2],
        None => [high; 2],
    }
}
