//! The results of `explain` and `release`.

use serde::Serialize;
use tailfit_core::Cores;

/// The result of `explain`.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// Each objective that covers the service.
    pub objectives: Vec<Account>,
}

/// One objective's account of one service.
#[derive(Debug, Serialize)]
pub struct Account {
    /// The objective.
    pub name: String,
    /// The service's name in traces.
    pub service: String,
    /// As `KIND/NAME`.
    pub workload: String,
    /// The mode that the spec gives it.
    pub mode: String,
    /// Whether it gets what is recommended.
    pub acting: bool,
    /// Its pods.
    pub replicas: u32,
    /// Their mean request.
    pub cpu: Option<Cores>,
    /// The pods that it should have.
    pub recommended_replicas: Option<u32>,
    /// The request that each should have.
    pub recommended_cpu: Option<Cores>,
    /// Why, in a sentence.
    pub message: Option<String>,
    /// What keeps it from that.
    pub hold: Option<String>,
    /// What is wrong with the objective as a whole.
    pub problems: Vec<String>,
    /// Oldest first.
    pub decisions: Vec<Decided>,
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
    /// Each that was looked at.
    pub namespaces: Vec<Namespace>,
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
    /// Whether tailfit has let go of it.
    pub released: bool,
    /// Each change, in a sentence.
    pub changes: Vec<String>,
    /// What could not be put back.
    pub left: Option<String>,
}
