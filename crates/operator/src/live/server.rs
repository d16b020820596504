//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tailfit_core::Millis;
use tokio::net::TcpListener;

use super::connection::Connection;
use super::{Shared, locked};
use crate::metrics::{self, exposition};

/// A loop that has not come round in this time is stuck.
const STUCK_AFTER: Millis = Millis::from_seconds(300.0);

/// Returns the address that it listens on.
pub(super) fn serve(
    connection: &Connection,
    address: &str,
    shared: &Arc<Shared>,
) -> Result<String> {
    let listener = connection.runtime.block_on(TcpListener::bind(address));
    let listener =
        listener.with_context(|| format!("cannot listen on {address}, which must be HOST:PORT"))?;
    let verdict = |fault: Option<String>| match fault {
        Some(fault) => (StatusCode::SERVICE_UNAVAILABLE, fault + "\n"),
        None => (StatusCode::OK, "ok\n".into()),
    };
    let ([for_health, for_readiness, shared], calls) =
        ([(); 3].map(|()| shared.clone()), connection.calls.clone());
    let health = move || {
        let is_stuck = for_health.clock.now() - *locked(&for_health.last_round) > STUCK_AFTER;
        std::future::ready(verdict(is_stuck.then(|| "the control loop is stuck".into())))
    };
    let readiness = move || std::future::ready(verdict(locked(&for_readiness.fault).clone()));
    let figures = move || {
        let own = [
            metrics::LEADER.at(&[], u8::from(shared.leads()).into()),
            metrics::READY.at(&[], u8::from(locked(&shared.fault).is_none()).into()),
            metrics::API_CALLS.at(&[], calls.load(Ordering::Relaxed) as f64),
        ];
        // Figures that nobody keeps up must not pass for a recommendation.
        let text =
            exposition(locked(&shared.samples).iter().filter(|_| shared.leads()).chain(&own));
        std::future::ready(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text))
    };
    let routes = Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(figures));
    let address = listener.local_addr()?.to_string();
    connection.runtime.spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}
