//! What the services of objectives and the functions of pools have in common.

use tailfit_core::control::Reason;
use tailfit_k8s::{Hpa, ReplicaField, Workload};

use crate::pending_pods::RoomLimit;

/// A workload, and what may be changed about it.
#[derive(Clone, Copy)]
pub(crate) struct Scalable<'a> {
    /// Its service or function.
    pub name: &'a str,
    pub workload: &'a Workload,
    /// The HPA whose `minReplicas` is set instead of the workload's replicas.
    pub floor: Option<&'a Hpa>,
    pub may_resize: bool,
    pub room_limit: Option<&'a RoomLimit>,
}

impl<'a> Scalable<'a> {
    /// The field through which tailfit asks for replicas.
    pub fn replica_field(&self) -> ReplicaField<'a> {
        self.floor.map_or(self.workload.replica_field(), Hpa::min_replicas)
    }

    pub fn withdrawal(&self) -> Option<&'a (u32, Reason)> {
        self.room_limit?.withdrawal.as_ref()
    }
}
