//! One service: an HTTP server that does what [`shop`] says.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::get;
use tailfit_core::{Millis, hash};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::metrics::Metrics;
use crate::shop::{self, Operation, Step};
use crate::zipkin::{Context, OpenSpan, Reporter, random};

const PORT: u16 = 8080;
/// Work is a fixed number of rounds. Polling the kernel for CPU time would make it throttle sooner
/// than it throttles real programs.
const ROUNDS_IN_MILLISECOND: f64 = 190_000.0;
/// The standard deviation of a cost's logarithm.
const LOG_SIGMA: f64 = 0.6;
const MAX_IN_FLIGHT: usize = 400;

struct Service {
    name: String,
    client: reqwest::Client,
    spans: Reporter,
    metrics: Metrics,
    slots: Semaphore,
}

pub async fn run(name: &str) -> Result<()> {
    ensure!(shop::OPERATIONS.iter().any(|it| it.service == name), "the shop has no service {name}");
    // Without a pool, each call is a connection, which a Service sends to any pod.
    let client = reqwest::Client::builder().pool_max_idle_per_host(0).tls_certs_only([]);
    let service = Arc::new(Service {
        name: name.into(),
        client: client.timeout(Duration::from_secs(10)).build()?,
        spans: Reporter::new(name),
        metrics: Metrics::new(),
        slots: Semaphore::new(MAX_IN_FLIGHT),
    });
    tokio::spawn(report(service.clone()));
    if name == shop::BACKGROUND_SERVICE {
        tokio::spawn(background_work());
    }
    let metrics = async |State(service): State<Arc<Service>>| service.metrics.text();
    listen(Router::new().route("/metrics", get(metrics)).fallback(handle).with_state(service)).await
}

/// Serves until Kubernetes ends the pod.
pub async fn listen(routes: Router) -> Result<()> {
    let listener = tokio::net::TcpListener::bind(("0.0.0.0", PORT)).await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let ended = async move { terminate.recv().await.unwrap_or_default() };
    let routes = routes.route("/healthz", get(async || "ok"));
    Ok(axum::serve(listener, routes).with_graceful_shutdown(ended).await?)
}

/// Not every cluster has DNS, but each gives a pod the addresses of its Services.
fn host(service: &str) -> Result<String> {
    let variable = format!("{}_SERVICE_HOST", service.to_uppercase());
    std::env::var(&variable).with_context(|| format!("{variable} is not set"))
}

async fn report(service: Arc<Service>) -> Result<()> {
    let url = format!("http://{}:9411/api/v2/spans", host("jaeger")?);
    loop {
        tokio::time::sleep(Duration::from_millis(970)).await;
        let Some(batch) = service.spans.take() else { continue };
        let post = service.client.post(&url).header("content-type", "application/json");
        if let Err(error) = post.body(batch).send().await {
            eprintln!("spans were lost: {error}");
        }
    }
}

async fn background_work() {
    loop {
        burn(shop::BACKGROUND_CPU).await;
        pause(shop::BACKGROUND_PERIOD).await;
    }
}

async fn handle(State(service): State<Arc<Service>>, request: Request) -> StatusCode {
    let (started, path) = (Instant::now(), request.uri().path());
    let route = if path.starts_with("/books/") { "/books/{id}" } else { path };
    let name = format!("{} {route}", request.method());
    let found = shop::find(&name).or_else(|| shop::find(path.trim_start_matches('/')));
    let Some(operation) = found.filter(|operation| operation.service == service.name) else {
        return StatusCode::NOT_FOUND;
    };
    let inherited = || Context::from_header(request.headers().get("traceparent")?.to_str().ok()?);
    let is_traced = |api: &shop::Api| api.operation == name && hash::unit(random()) < api.traced;
    let fresh = shop::APIS.iter().any(is_traced).then(|| Context { trace: random(), span: 0 });
    let span = OpenSpan::under(fresh.or_else(inherited));

    let failed = match service.slots.try_acquire() {
        Ok(_slot) => run_steps(&service, operation, span.context()).await.is_err(),
        Err(_) => true,
    };
    let took = Millis::from_seconds(started.elapsed().as_secs_f64());
    service.metrics.count(operation.service, operation.name, took, failed);
    service.spans.close(span, operation.name, "SERVER", failed.then_some(("error", "true")));
    if failed { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
}

async fn run_steps(
    service: &Arc<Service>,
    operation: &Operation,
    within: Option<Context>,
) -> Result<()> {
    for step in operation.steps {
        match *step {
            Step::Burn(mean) => burn(mean).await,
            Step::Pause(mean) => pause(mean).await,
            Step::Query(mean) => {
                let span = OpenSpan::under(within);
                pause(mean).await;
                service.spans.close(span, "SELECT", "CLIENT", Some(("db.system", "other_sql")));
            }
            Step::Call(names) => {
                let calls = names.iter().map(|name| call(service.clone(), name, "CLIENT", within));
                let replies = calls.collect::<JoinSet<_>>().join_all().await;
                replies.into_iter().collect::<Result<()>>()?;
            }
            Step::Send(name) => drop(tokio::spawn(call(service.clone(), name, "PRODUCER", within))),
        }
    }
    Ok(())
}

async fn call(from: Arc<Service>, name: &str, kind: &str, within: Option<Context>) -> Result<()> {
    let callee = shop::find(name).with_context(|| format!("no service has {name}"))?.service;
    let span = OpenSpan::under(within);
    let mut request = from.client.get(format!("http://{}:{PORT}/{name}", host(callee)?));
    if let Some(context) = span.context() {
        request = request.header("traceparent", context.header());
    }
    let reply = request.send().await.and_then(reqwest::Response::error_for_status);
    from.spans.close(span, name, kind, reply.is_err().then_some(("error", "true")));
    Ok(reply.map(drop)?)
}

/// Log-normal around `mean`.
fn varied(mean: f64) -> f64 {
    let [radius, turn] = [random(), random()].map(hash::unit);
    let normal = (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * turn).cos();
    mean * (LOG_SIGMA * normal - LOG_SIGMA * LOG_SIGMA / 2.0).exp()
}

pub async fn pause(mean: f64) {
    tokio::time::sleep(Duration::from_secs_f64(Millis(varied(mean)).seconds())).await;
}

/// Uses CPU on a separate thread, as a server with one thread per request does.
pub async fn burn(mean: f64) {
    let rounds = (varied(mean) * ROUNDS_IN_MILLISECOND) as u64;
    let work = move || black_box((0..rounds).fold(black_box(0), hash::mix));
    // The work cannot fail, and its result means nothing.
    let _ = tokio::task::spawn_blocking(work).await;
}
