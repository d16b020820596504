//! The results of `explain` and `release`.

use serde::Serialize;
use tailfit_core::Cores;
use tailfit_core::prose::counted;

/// The result of `explain`.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// Each objective that covers the service.
    pub objectives: Vec<Account>,
}

/// What one objective says about one service.
#[derive(Debug, Default, Serialize)]
pub struct Account {
    /// The objective.
    pub name: String,
    /// The service's name in traces.
    pub service: String,
    /// As `KIND/NAME`.
    pub workload: String,
    /// The mode that the spec gives it.
    pub mode: String,
    /// Whether the operator applies the recommendation.
    pub acting: bool,
    /// Its pods, without those that cannot be scheduled.
    pub replicas: u32,
    /// Those of them that are ready, if the operator says.
    pub ready_replicas: Option<u32>,
    /// The pods that cannot be scheduled.
    pub pending_replicas: u32,
    /// Their mean request.
    pub cpu: Option<Cores>,
    /// The pods that it should have.
    pub recommended_replicas: Option<u32>,
    /// The request that each should have.
    pub recommended_cpu: Option<Cores>,
    /// Why, in a sentence.
    pub message: Option<String>,
    /// Why the recommendation is not applied.
    pub hold: Option<String>,
    /// What is wrong with the objective as a whole.
    pub problems: Vec<String>,
    /// Oldest first.
    pub decisions: Vec<Decided>,
}

impl Account {
    /// A sentence on how many pods are ready; `None` if all are.
    pub fn readiness(&self) -> Option<String> {
        let (ready, pending) = (self.ready_replicas?, self.pending_replicas);
        let all = self.replicas.saturating_add(pending);
        let verb = |count| if count == 1 { "is" } else { "are" };
        let waiting = match pending {
            0 => String::new(),
            _ => format!(" {pending} {} Pending, with no node.", verb(pending)),
        };
        let pods = counted(all as usize, "pod");
        (ready < all).then(|| format!("{ready} of {pods} {} ready.{waiting}", verb(ready)))
    }
}

/// A recommendation, a change or a hold.
#[derive(Debug, Serialize)]
pub struct Decided {
    /// In RFC 3339.
    pub time: String,
    /// A stable code.
    pub reason: String,
    /// What and why.
    pub message: String,
}

/// The result of `release`.
#[derive(Debug, Serialize)]
pub struct Release {
    /// Whether every workload was handed back.
    pub ok: bool,
    /// Each namespace that was checked.
    pub namespaces: Vec<Namespace>,
    /// What could not be listed, and so may still be held.
    pub unchecked: Vec<String>,
}

/// What happened in one namespace.
#[derive(Debug, Serialize)]
pub struct Namespace {
    /// Its name.
    pub name: String,
    /// What now has the annotation that pauses it, as `KIND/NAME`.
    pub paused: Vec<String>,
    /// Each workload that tailfit acted on.
    pub workloads: Vec<Released>,
}

/// What happened to one workload.
#[derive(Debug, Serialize)]
pub struct Released {
    /// As `KIND/NAME`.
    pub name: String,
    /// Whether tailfit no longer manages it.
    pub released: bool,
    /// Each change, in a sentence.
    pub changes: Vec<String>,
    /// What could not be restored.
    pub left: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pending_pods_are_told_apart_from_those_that_serve() {
        let told = |replicas, ready, pending_replicas| {
            let ready_replicas = Some(ready);
            Account { replicas, ready_replicas, pending_replicas, ..Account::default() }.readiness()
        };
        assert_eq!(told(1, 1, 2).unwrap(), "1 of 3 pods is ready. 2 are Pending, with no node.");
        assert_eq!(told(3, 2, 0).unwrap(), "2 of 3 pods are ready.");
        assert_eq!(told(3, 3, 0), None);
    }
}
