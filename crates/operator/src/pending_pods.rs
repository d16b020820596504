//! Pods that the cluster has no room for. No more are added, and those that tailfit added are
//! withdrawn, since a rollout counts them as unavailable and waits for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailfit_core::Millis;
use tailfit_core::control::Reason;
use tailfit_k8s::time::timestamp;
use tailfit_k8s::{PodShortfall, Workload};

use crate::clock::{Backoff, minutes};

/// A node autoscaler adds a node only for a Pending pod, so such a pod is left for this long.
const NODE_WAIT: Millis = minutes(5.0);
/// The wait during a rollout, or where a new node would not help. It lets terminating pods free their room.
const SHORT_WAIT: Millis = minutes(0.5);
/// A StatefulSet does not report that its pods are refused. That is assumed after this long.
const REFUSED_AFTER: Millis = minutes(1.0);
/// After a withdrawal, no pod is added for this long.
const PAUSE: Backoff = Backoff { first: minutes(2.0), longest: minutes(30.0) };
/// How the scheduler and the API server say that room is lacking, and not a volume or a label.
const NO_ROOM: [&str; 3] = ["Insufficient ", "Too many pods", "exceeded quota"];

/// The replicas that are asked of a workload at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Demand<'a> {
    pub workload: &'a Workload,
    /// What tailfit asks for.
    pub asked: u32,
    /// What the user asked for.
    pub own: u32,
    pub now: Millis,
}

/// What the lack of room means for a workload's replicas.
#[derive(Clone, Debug)]
pub(crate) struct RoomLimit {
    pub reason: Reason,
    /// The most pods that can be counted on to serve.
    pub usable: u32,
    /// The most replicas that may be asked for.
    pub most: u32,
    /// The replicas to set now, and why.
    pub withdrawal: Option<(u32, Reason)>,
}

/// The state of each workload, by its name. It is stored, so its fields keep their names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PendingPods(BTreeMap<String, Record>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Record {
    /// The user's replicas, or the most that have had a node at the same time. Only replicas above this
    /// are withdrawn, so that a pod which is evicted or replaced keeps its place.
    granted: u32,
    missing_since: Option<Millis>,
    backoff: Option<Pause>,
    /// The replicas that it had when one pod was removed to make room for this rollout.
    made_room_from: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Pause {
    most: u32,
    until: Millis,
    withdrawals: i32,
    is_refusal: bool,
    cause: String,
}

fn reason(is_refusal: bool, sentence: String) -> Reason {
    Reason::new(if is_refusal { "pods-refused" } else { "unschedulable" }, sentence)
}

impl PendingPods {
    /// While tailfit does not act, others may change the replicas as they like.
    pub fn forget(&mut self, workload: &Workload) {
        self.0.remove(&workload.name().to_string());
    }

    pub fn limit(&mut self, demand: Demand<'_>) -> Option<RoomLimit> {
        let Demand { workload, asked, own, now } = demand;
        let first = Record { granted: own, ..Record::default() };
        let record = self.0.entry(workload.name().to_string()).or_insert(first);
        let scheduled = workload.scheduled_pods();
        record.granted = record.granted.max(scheduled).max(1).min(asked);
        let unexplained = record.unexplained(demand);
        let Some(shortfall) = workload.shortfall().or(unexplained) else {
            record.made_room_from = None;
            return record.backing_off(asked, now);
        };
        let withdrawal = record.withdrawal(demand, &shortfall);
        if let Some((most, _)) = withdrawal {
            record.back_off(&shortfall, most, now);
        }
        let sentence = format!("{} No more pods are added.", shortfall.sentence);
        let reason = reason(shortfall.is_refused, sentence);
        Some(RoomLimit { reason, usable: scheduled.max(1), most: asked.max(scheduled), withdrawal })
    }
}

impl Record {
    /// Pods that tailfit asked for and that are not created, although all others are ready.
    fn unexplained(&mut self, demand: Demand<'_>) -> Option<PodShortfall> {
        let Demand { workload, asked, now, .. } = demand;
        let made = workload.pods.len() as u32;
        let is_missing =
            self.granted < asked && made < workload.replicas && workload.ready_pods() == made;
        self.missing_since = is_missing.then(|| self.missing_since.unwrap_or(now));
        let since = self.missing_since.filter(|since| now - *since >= REFUSED_AFTER)?;
        let sentence = "Its controller does not create its pods, as happens under a ResourceQuota.";
        Some(PodShortfall { is_refused: true, sentence: sentence.into(), since })
    }

    fn withdrawal(
        &mut self,
        demand: Demand<'_>,
        shortfall: &PodShortfall,
    ) -> Option<(u32, Reason)> {
        let Demand { workload, asked, own, now } = demand;
        let waited = now - shortfall.since;
        if self.granted < asked {
            let is_urgent = shortfall.is_refused || workload.is_rolling_out;
            let sentence =
                format!("The pods that tailfit added are withdrawn. {}", shortfall.sentence);
            let wait = if is_urgent { SHORT_WAIT } else { NODE_WAIT };
            return (waited >= wait)
                .then(|| (self.granted, reason(shortfall.is_refused, sentence)));
        }
        // Pods that tailfit added may have taken the room for the rollout's surge. Only one is removed:
        // if that does not unblock the rollout, removing more would only cost capacity.
        let is_stalled = workload.is_rolling_out
            && waited >= NODE_WAIT
            && NO_ROOM.iter().any(|words| shortfall.sentence.contains(words));
        if !is_stalled || asked <= own.max(1) || *self.made_room_from.get_or_insert(asked) != asked
        {
            return None;
        }
        let sentence = "Its rollout waits for room, so one pod that tailfit added is removed.";
        Some((asked - 1, reason(shortfall.is_refused, sentence.into())))
    }

    fn back_off(&mut self, shortfall: &PodShortfall, most: u32, now: Millis) {
        let withdrawals = match self.backoff.take() {
            // The write failed, or the watch does not show it yet.
            Some(last) if now < last.until => last.withdrawals,
            Some(last) if now - last.until < PAUSE.longest => last.withdrawals.saturating_add(1),
            _ => 0,
        };
        let until = now + PAUSE.after(withdrawals);
        let (is_refusal, cause) = (shortfall.is_refused, shortfall.sentence.clone());
        self.backoff = Some(Pause { most, until, withdrawals, is_refusal, cause });
    }

    fn backing_off(&mut self, asked: u32, now: Millis) -> Option<RoomLimit> {
        // The pause ends early once more pods have a node than the withdrawal left.
        self.backoff.take_if(|it| self.granted > it.most);
        let backoff = self.backoff.as_ref().filter(|it| now < it.until)?;
        let sentence = format!(
            "Pods were withdrawn for lack of room, and none is added until {}. The cause was: {}",
            timestamp(backoff.until),
            backoff.cause
        );
        let most = backoff.most.max(asked);
        let reason = reason(backoff.is_refusal, sentence);
        Some(RoomLimit { reason, usable: most, most, withdrawal: None })
    }
}
