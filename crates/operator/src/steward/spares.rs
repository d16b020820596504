//! Starts a replacement for a pod that is likely to fail, before it does.

use std::collections::BTreeMap;

use tailfit_core::control::{Reason, Sizing};
use tailfit_core::prose::listed;

use super::seat::Seat;
use crate::cluster::uid;

/// By service, the pods that it needs beside the replacements. A later decision may
/// count the replacements as needed, and adding to that would never end.
#[derive(Default)]
pub(super) struct Spares(BTreeMap<String, u32>);

impl Spares {
    /// `replaced` holds UIDs.
    pub fn raise(&mut self, seat: &Seat, own: Sizing, replaced: &[&str]) -> Sizing {
        let failing: Vec<&str> = seat
            .workload
            .pods
            .iter()
            .filter(|it| replaced.contains(&uid(&it.object)))
            .map(|it| it.name())
            .collect();
        if failing.is_empty() {
            self.0.remove(&seat.service);
            return own;
        }
        let (needed, with_spares) =
            (self.0.entry(seat.service.clone()).or_insert(own.replicas), |pods: u32| {
                pods + pods.min(failing.len() as u32)
            });
        if !(*needed..=with_spares(*needed)).contains(&own.replicas) {
            *needed = own.replicas;
        }
        let replicas = with_spares(*needed).min(seat.limits().max_replicas);
        let reason = Reason::new(
            "pod-failing",
            format!("{} may soon fail, so a replacement runs beside each.", listed(failing)),
        );
        if replicas > own.replicas { Sizing { replicas, reason, ..own } } else { own }
    }
}
