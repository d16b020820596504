//! Serves `/healthz`, `/readyz` and `/metrics`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use crate::context::locked;
use crate::metrics::{self, exposition};
use crate::{Clock, Operator, Role};

/// A reconciler that has run for this many seconds is stuck, since each of its calls has a time limit.
const STUCK_AFTER_SECONDS: u64 = 300;

/// The state of this process.
pub(crate) struct Instance {
    pub clock: Clock,
    pub role: Mutex<Role>,
    /// Set from when it first leads, until it sees another instance lead.
    pub operator: Mutex<Option<Arc<Operator>>>,
    /// Why it is not ready.
    pub fault: Mutex<Option<String>>,
    pub api_calls: Arc<AtomicU64>,
}

impl Instance {
    pub fn leads(&self) -> bool {
        locked(&self.role).leads(self.clock.now())
    }

    /// The operator, while this instance leads.
    pub fn leader(&self) -> Option<Arc<Operator>> {
        locked(&self.operator).clone().filter(|_| self.leads())
    }
}

pub(crate) fn routes(instance: Arc<Instance>) -> Router {
    let routes = Router::new().route("/healthz", get(health)).route("/readyz", get(readiness));
    routes.route("/metrics", get(samples)).with_state(instance)
}

fn probe(fault: Option<String>) -> (StatusCode, String) {
    match fault {
        Some(fault) => (StatusCode::SERVICE_UNAVAILABLE, fault + "\n"),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn health(State(instance): State<Arc<Instance>>) -> impl IntoResponse {
    let is_stuck = instance.leader().is_some_and(|it| it.longest_run() > STUCK_AFTER_SECONDS);
    probe(is_stuck.then(|| "a reconciler is stuck".into()))
}

async fn readiness(State(instance): State<Arc<Instance>>) -> impl IntoResponse {
    probe(locked(&instance.fault).clone())
}

async fn samples(State(instance): State<Arc<Instance>>) -> impl IntoResponse {
    // Only the leader keeps its figures up to date, and old figures must not look like current advice.
    let mut samples = instance.leader().map(|it| it.samples()).unwrap_or_default();
    samples.extend([
        metrics::LEADER.at(&[], instance.leads().into()),
        metrics::READY.at(&[], locked(&instance.fault).is_none().into()),
        metrics::API_CALLS.at(&[], instance.api_calls.load(Ordering::Relaxed) as f64),
    ]);
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], exposition(samples))
}
