//! Keeps a patch inside the ResourceQuotas of a namespace.

use std::collections::BTreeMap;

use tailfit_core::{Deployed, Quota, Resources};

use crate::Advice;

/// What the changes so far add to each quota, if all roll out at once.
#[derive(Default)]
pub struct QuotaLedger(BTreeMap<(Option<String>, String), Resources>);

impl QuotaLedger {
    /// Counts a change that is made whatever the quotas say.
    pub fn charge(&mut self, old: &Deployed, new: &Deployed) {
        let added = added(old, new);
        for quota in &old.quotas {
            let own = self.0.entry(key(quota)).or_default();
            *own = *own + added;
        }
    }

    /// Counts the advice, or withholds it if a quota has no room for it.
    pub fn admit(&mut self, advice: &mut Advice) {
        let changed = advice.patched().filter(|_| advice.changes_pods());
        let Some((old, new)) = advice.current.as_ref().zip(changed) else { return };
        let most = old.autoscaler.as_ref().map(|it| it.max_replicas);
        let exhausted = |quota: &Quota| {
            let others = quota.used + self.0.get(&key(quota)).copied().unwrap_or_default();
            let excess = |more: Resources| (others + more).excess(quota.hard).map(|it| it.0);
            let today = old.pod_resources() * old.replicas.into();
            let excess_at =
                |pods: &Deployed, count: u32| excess(pods.pod_resources() * count.into() - today);
            let at_maximum = (most.zip(advice.hpa))
                .filter(|(before, _)| excess_at(old, *before).is_none())
                .and_then(|(_, after)| excess_at(&new, after.max_replicas));
            let resource = excess(added(old, &new)).or(at_maximum)?;
            Some(format!(
                "the ResourceQuota {} has no room for the change, by its {resource}",
                quota.name
            ))
        };
        match old.quotas.iter().find_map(exhausted) {
            Some(reason) => advice.withhold(reason),
            None => self.charge(old, &new),
        }
    }
}

fn key(quota: &Quota) -> (Option<String>, String) {
    (quota.namespace.clone(), quota.name.clone())
}

/// The most that the rollout takes beyond what the workload has today.
fn added(old: &Deployed, new: &Deployed) -> Resources {
    let (before, after) = (old.pod_resources(), new.pod_resources());
    // A CronJob holds nothing between its runs, so a larger pod needs all of its room.
    if old.kind == "CronJob" && after.excess(before).is_some() {
        return after;
    }
    let during = old.rollout_resources(new, new.replicas.max(old.replicas))[1];
    (during - old.pod_resources() * old.replicas.into()).max(Resources::default())
}
