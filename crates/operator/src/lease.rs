//! Leader election. Expiry is timed on our own clock, from when we last saw the record change.

use serde_json::{Value, json};
use tailfit_core::Millis;

use crate::cluster::{ApiError, Cluster, LEASE, Verb, count, if_unchanged, text};
use crate::moment;

const DURATION: Millis = Millis::from_seconds(15.0);
/// No call is left open for longer.
pub(crate) const LONGEST_CALL: Millis = Millis::from_seconds(4.0);
/// The last write begins this long after a renewal, so it ends well before anyone else may lead.
const TENURE: Millis = Millis::from_seconds(10.0);

/// What an instance may do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// Nobody else is known to lead, and nor does it.
    #[default]
    Unsure,
    /// Another leads, so what this one knew is out of date.
    Follower,
    /// It may begin writes until then.
    LeaderUntil(Millis),
}

impl Role {
    /// Whether it may write.
    pub fn leads(self, now: Millis) -> bool {
        matches!(self, Self::LeaderUntil(end) if now < end)
    }
}

/// One instance's bid for a lease.
pub struct Candidate {
    namespace: String,
    lease: String,
    identity: String,
    /// The record as last seen, and since when.
    seen: Option<(Value, Millis)>,
}

impl Candidate {
    /// `identity` must differ from that of every other process.
    pub fn new(namespace: &str, lease: &str, identity: &str) -> Self {
        Self {
            namespace: namespace.into(),
            lease: lease.into(),
            identity: identity.into(),
            seen: None,
        }
    }

    /// Takes or renews the lease if it can. `clock` is asked before and after the record is read.
    pub fn bid(
        &mut self,
        cluster: &dyn Cluster,
        clock: impl Fn() -> Millis,
    ) -> Result<Role, ApiError> {
        let (path, began) = (LEASE.path_to(&self.namespace, &self.lease), clock());
        let mut spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION.seconds() as u32,
            "renewTime": format!("{:.6}", moment::timestamp(began)),
        });
        let Some(lease) = cluster.find(&path)? else {
            let lease = LEASE.mark(json!({"metadata": {"name": self.lease}, "spec": spec}));
            cluster.call(Verb::Create, &LEASE.path(Some(&self.namespace)), &lease)?;
            return Ok(Role::LeaderUntil(began + TENURE));
        };
        let record = &lease["spec"];
        let since = self
            .seen
            .take()
            .filter(|(seen, _)| seen == record)
            .map_or_else(clock, |(_, since)| since);
        self.seen = Some((record.clone(), since));
        let holder = text(&record["holderIdentity"]);
        if holder != self.identity {
            let duration = count(&record["leaseDurationSeconds"])
                .map_or(DURATION, |it| Millis::from_seconds(it.into()));
            if !holder.is_empty() && began - since < duration {
                return Ok(Role::Follower);
            }
            spec["leaseTransitions"] =
                json!(count(&record["leaseTransitions"]).unwrap_or(0).saturating_add(1));
        }
        cluster.call(Verb::Merge, &path, &if_unchanged(&lease, spec))?;
        Ok(Role::LeaderUntil(began + TENURE))
    }

    /// Lets another lead at once. All writes must have ended.
    pub fn resign(&self, cluster: &dyn Cluster) -> Result<(), ApiError> {
        let path = LEASE.path_to(&self.namespace, &self.lease);
        let lease = cluster.get(&path)?;
        if lease["spec"]["holderIdentity"] == *self.identity {
            cluster.call(
                Verb::Merge,
                &path,
                &if_unchanged(&lease, json!({"holderIdentity": ""})),
            )?;
        }
        Ok(())
    }
}
