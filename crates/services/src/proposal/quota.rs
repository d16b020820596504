//! Whether the ResourceQuotas have room for a patch, and for its rollout.

use tailfit_core::{Deployed, Pods, Quota, Resources};

use super::PatchSettings;
use crate::bindings::{Binding, Bindings};

/// An amount for which a quota has no room.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaExcess {
    /// The quota's name.
    pub quota: String,
    /// Such as `requests.cpu`.
    pub resource: &'static str,
    /// What the namespace would need.
    pub needed: f64,
    /// What it may have.
    pub allowed: f64,
}

/// One workload before and after the patch.
struct Change<'a> {
    old: &'a Deployed,
    new: Deployed,
    replicas: u32,
    /// Its HPA's maximum before and after, or else its replicas.
    most: [u32; 2],
}

fn changes(binding: &Binding, pods: Pods, most: Option<u32>) -> impl Iterator<Item = Change<'_>> {
    binding.patched(pods).map(move |(old, new)| {
        let today = old.autoscaler.as_ref().map_or(old.replicas, |it| it.max_replicas);
        let (replicas, most) = (new.replicas, [today, most.unwrap_or(new.replicas)]);
        Change { old, new: Deployed { replicas: old.replicas, ..new }, replicas, most }
    })
}

/// The first quota that has no room. If any workload rolls out, there must be room for all to roll out at
/// once, as in a release. If a quota lets today's HPAs reach their maximum, it must let the patched ones
/// reach theirs.
pub(super) fn excess(bindings: &Bindings, settings: &PatchSettings) -> Option<QuotaExcess> {
    let of_service = |(id, pods): (usize, &Pods)| {
        let max_replicas = settings.hpas[id].map(|it| it.max_replicas);
        Some(changes(bindings.services[id].as_ref()?, *pods, max_replicas))
    };
    let all: Vec<Change<'_>> =
        settings.allocation.iter().filter_map(of_service).flatten().collect();
    let needs = |it: &Change<'_>, replicas| it.old.rollout_resources(&it.new, replicas);
    let over = |quota: &Quota| {
        let with = |needs: &dyn Fn(&Change<'_>) -> Resources| {
            let covered = all.iter().filter(|it| it.old.quotas.contains(quota));
            let added =
                |it: &Change<'_>| needs(it) - it.old.pod_resources() * it.old.replicas.into();
            quota.used + covered.map(added).sum()
        };
        let rolls_out = all.iter().any(|it| it.old.quotas.contains(quota) && it.new != *it.old);
        let bound = quota.hard.max(quota.used);
        let reached = with(&|it| it.old.pod_resources() * it.most[0].into());
        let at_most = with(&|it| needs(it, it.most[1])[0]).excess(bound);
        let has_hpa = all.iter().any(|it| it.old.autoscaler.is_some());
        let planned = with(&|it| needs(it, it.replicas)[usize::from(rolls_out)]).excess(bound);
        let at_most = at_most.filter(|_| has_hpa && reached.excess(bound).is_none());
        let (resource, needed, allowed) = planned.or(at_most)?;
        Some(QuotaExcess { quota: quota.name.clone(), resource, needed, allowed })
    };
    all.iter().flat_map(|it| &it.old.quotas).find_map(over)
}
