//! Objectives that share a workload. One holds the claim, and gives it the most that any of them
//! needs. They tell each other through their status, so they may have different operators.

use tailfit_core::Cores;
use tailfit_core::control::{Reason, Sizing};
use tailfit_inputs::{list, quantity_of};

use super::seat::Seat;
use crate::cluster::{Object, count, name};
use crate::resource::Mode;

/// `own`, raised to what each of the `others` needs of the seat's workload.
pub(super) fn raise<'a>(
    seat: &Seat,
    mut own: Sizing,
    others: impl Iterator<Item = &'a Object>,
) -> Sizing {
    let (workload, largest) = (seat.workload.name().to_string(), seat.limits().max_cpu);
    for other in others {
        // An objective that only recommends changes nothing, not even through another.
        let is_heard = |it: &&serde_json::Value| {
            it["workload"] == *workload && it["mode"] != *Mode::Recommend.to_string()
        };
        let Some(service) = list(&other["status"]["services"]).iter().find(is_heard) else {
            continue;
        };
        let need =
            count(&service["recommendedReplicas"]).zip(quantity_of(&service["recommendedPodCpu"]));
        let Some((replicas, request)) = need else { continue };
        let request = Cores::from_millicores(Cores(request).millicores());
        let size = own.request.max(request.min(largest));
        let replicas = own
            .replicas
            .max(replicas)
            .max((request * f64::from(replicas) / size - 1e-9).ceil() as u32);
        if replicas > own.replicas || size > own.request {
            let sentence = format!("The objective {} shares it, and needs this much.", name(other));
            own = Sizing { replicas, request: size, reason: Reason::new("shared", sentence) };
        }
    }
    own
}
