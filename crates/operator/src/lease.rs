//! Leader election. A lease's expiry is timed on our own clock, from when we last saw it change,
//! so the clocks of two instances need not agree.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use tailfit_core::Millis;
use tailfit_k8s::ApiError;
use tailfit_k8s::connection::WRITE_TIMEOUT;
use tailfit_k8s::time::timestamp;

const LEASE_SECONDS: i32 = 15;
/// A leader begins its last write this long after a renewal.
const RENEW_DEADLINE_SECONDS: i32 = 10;
// That write must have ended before another instance may lead.
const _: () = assert!(RENEW_DEADLINE_SECONDS + (WRITE_TIMEOUT.as_secs() as i32) < LEASE_SECONDS);

/// What an instance may do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// It does not lead, and does not know of another leader.
    #[default]
    Unsure,
    /// Another instance leads, so this one's state is out of date.
    Follower,
    /// It may begin writes until this time.
    LeaderUntil(Millis),
}

impl Role {
    /// Whether it may write.
    pub fn leads(self, now: Millis) -> bool {
        matches!(self, Self::LeaderUntil(end) if now < end)
    }
}

/// One instance in the election.
pub struct Candidate {
    leases: Api<Lease>,
    name: String,
    identity: String,
    /// The lease as last seen, and since when it has been so.
    seen: Option<(LeaseSpec, Millis)>,
}

impl Candidate {
    /// `identity` must differ from that of every other process.
    pub fn new(client: Client, namespace: &str, lease: &str, identity: &str) -> Self {
        let leases = Api::namespaced(client, namespace);
        Self { leases, name: lease.into(), identity: identity.into(), seen: None }
    }

    /// Acquires or renews the lease if it can. `clock` is read before and after the lease is.
    pub async fn try_to_lead(&mut self, clock: impl Fn() -> Millis) -> Result<Role, ApiError> {
        let began = clock();
        let leader = Role::LeaderUntil(began + Millis::from_seconds(RENEW_DEADLINE_SECONDS.into()));
        let mut spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            renew_time: Some(MicroTime(timestamp(began))),
            ..LeaseSpec::default()
        };
        let Some(Lease { metadata, spec: current }) = self.leases.get_opt(&self.name).await? else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            let lease = Lease { metadata, spec: Some(spec) };
            self.leases.create(&PostParams::default(), &lease).await?;
            return Ok(leader);
        };
        let current = current.unwrap_or_default();
        let unchanged = self.seen.take().filter(|(seen, _)| *seen == current);
        let since = unchanged.map_or_else(clock, |(_, since)| since);
        self.seen = Some((current.clone(), since));
        let holder = current.holder_identity.unwrap_or_default();
        if holder != self.identity {
            let duration = current.lease_duration_seconds.unwrap_or(LEASE_SECONDS);
            if !holder.is_empty() && began - since < Millis::from_seconds(duration.into()) {
                return Ok(Role::Follower);
            }
            spec.lease_transitions = Some(current.lease_transitions.unwrap_or(0).saturating_add(1));
        }
        self.update(metadata, spec).await.map(|()| leader)
    }

    /// Lets another instance lead at once. All writes must have ended.
    pub async fn resign(&self) -> Result<(), ApiError> {
        let Lease { metadata, spec } = self.leases.get(&self.name).await?;
        if spec.and_then(|it| it.holder_identity).as_ref() != Some(&self.identity) {
            return Ok(());
        }
        let vacant = LeaseSpec { holder_identity: Some(String::new()), ..LeaseSpec::default() };
        self.update(metadata, vacant).await
    }

    /// It fails if the lease has changed since `read` was read.
    async fn update(&self, read: ObjectMeta, spec: LeaseSpec) -> Result<(), ApiError> {
        let metadata =
            ObjectMeta { resource_version: read.resource_version, ..ObjectMeta::default() };
        let patch = Patch::Merge(Lease { metadata, spec: Some(spec) });
        Ok(self.leases.patch(&self.name, &PatchParams::default(), &patch).await.map(drop)?)
    }
}
