//! A function as a Deployment runs it: each pod serves one request at a time.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use axum::Router;
use axum::routing::get;
use clap::Args;
use tailfit_core::Millis;
use tokio::sync::Mutex;

use crate::metrics::Metrics;
use crate::serve::{burn, listen, pause};

#[derive(Args)]
pub struct Function {
    /// The service name in its metrics
    name: String,
    /// The mean milliseconds that a call computes
    #[arg(long)]
    burn: u16,
    /// The mean milliseconds that it then waits
    #[arg(long)]
    pause: u16,
}

pub async fn run(function: Function) -> Result<()> {
    let (name, metrics, turn): (&'static str, _, _) =
        (function.name.leak(), Arc::new(Metrics::new()), Arc::new(Mutex::new(())));
    let counted = metrics.clone();
    let call = async move || {
        let started = Instant::now();
        let _turn = turn.lock().await;
        burn(function.burn.into()).await;
        pause(function.pause.into()).await;
        counted.count(name, "GET /", Millis::from_seconds(started.elapsed().as_secs_f64()), false);
    };
    listen(Router::new().route("/metrics", get(async move || metrics.text())).route("/", get(call)))
        .await
}
