//! A service with its workload, and what may be done to it.

use tailfit_core::control::Bounds;
use tailfit_core::{Cores, Deployed};
use tailfit_services::Limits;
use tailfit_services::fleet::{Member, Policy};

use super::standing::Standing;
use crate::claim::hpa_bounds;
use crate::cluster::{Cluster, Object, controller};
use crate::knowledge::Opened;
use crate::resource::{Mode, Wish, Wishes, WorkloadName};
use crate::reverts::Lever;
use crate::scene::Scene;
use crate::workload::Workload;

pub(super) struct Seat {
    pub service: String,
    pub workload: Workload,
    pub wish: Wish,
    pub standing: Standing,
    /// Whether the model knows what its calls cost.
    pub is_modelled: bool,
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
            Some(Seat {
                service: service.into(),
                workload: scene.workload(cluster, workload)?,
                wish: wishes.for_service(service),
                standing: Standing::Advised,
                is_modelled,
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

    /// Whether a size is chosen for its pods. Advice chooses one wherever acting could.
    pub fn is_sized(&self) -> bool {
        let is_keda = self.workload.hpas.iter().any(|it| controller(it).is_some());
        let is_allowed = matches!(self.wish.mode, Mode::Recommend | Mode::ReplicasAndSize);
        is_allowed && !self.keeps_pod_size && !is_keda && self.workload.why_fixed().is_none()
    }

    pub fn limits(&self) -> Limits {
        let (workload, claim) = (&self.workload, self.workload.claim());
        let present = workload.hpas.first().map(|it| hpa_bounds(it));
        let hpa =
            claim.and_then(|it| it.hpa.as_ref()).map(|it| hpa_bounds(&it.manifest)).or(present);
        // What tailfit itself has added says nothing of how many the service must keep.
        let replicas = hpa
            .map(|[fewest, _]| fewest)
            .or(claim.map(|it| it.replicas))
            .unwrap_or(workload.replicas);
        let deployed = Deployed { replicas, ..workload.deployed.clone() };
        let usual = Member::new(Some(&deployed), None, false, &Policy::default()).limits;

        let own = hpa.unwrap_or([usual.min_replicas, usual.max_replicas]);
        let mut replicas = overridden(own, self.wish.replicas);
        if let Some([_, most]) = present.filter(|_| self.wish.mode == Mode::Floor) {
            replicas = replicas.map(|count| count.max(own[0]).min(most));
        }
        let [min_cpu, max_cpu] = match self.is_sized() {
            true => overridden([usual.min_cpu, usual.max_cpu], self.wish.cpu),
            false => [self.present_size(); 2],
        };
        let [min_replicas, max_replicas] = replicas.map(|count| count.max(1));
        Limits { min_replicas, max_replicas, min_cpu, max_cpu, ..usual }
    }

    pub fn bounds(&self) -> Bounds {
        let Limits { min_replicas, max_replicas, min_cpu, max_cpu, .. } = self.limits();
        Bounds { replicas: [min_replicas, max_replicas], request: [min_cpu, max_cpu] }
    }

    fn present_size(&self) -> Cores {
        let sizes = self.workload.pods.iter().filter_map(|pod| pod.request);
        sizes.reduce(Cores::min).unwrap_or(self.workload.template().request)
    }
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
