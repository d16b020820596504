//! Loads and resizes the shop, for benchmarks and for trying tailfit out.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};
use tailfit_core::scoring::{Outcome, WINDOW, window_latencies};
use tailfit_core::{Millis, Percentile, Rps, Scope, stats};
use tailfit_inputs::Source;
use tailfit_k8s::manifests::{GivenAllocation, read_allocation, read_manifests};
use tailfit_k8s::staging::{Staging, WorkloadState};
use tailfit_sources::Interrupt;
use tailfit_sources::load::{Call, Generator, LoadStep, Method, Url};

use crate::shop;

const DEPLOYED: &str = include_str!("../shop.yaml");
const NAMESPACE: &str = "shop";

#[derive(Args)]
pub struct Load {
    /// The storefront or the function, such as http://localhost:8080
    url: Url,
    /// Requests a second. Several rates follow one another
    #[arg(long, value_delimiter = ',', default_value = "70", value_parser = clap::value_parser!(u32).range(1..=2000))]
    rps: Vec<u32>,
    /// How long each rate is measured
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..=3600))]
    seconds: u32,
    /// Seconds of load before each measurement
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u32).range(0..=600))]
    warm_up: u32,
    /// The seed of the arrival times and of the choice of requests
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// A path to GET with its weight in the mix, such as 60:/articles/7, instead of the shop's requests
    #[arg(long, value_parser = weighted_path)]
    request: Vec<(f64, String)>,
    /// Also print each request's arrival in seconds, and its latency in milliseconds
    #[arg(long)]
    each_request: bool,
}

fn weighted_path(text: &str) -> Result<(f64, String)> {
    let (weight, path) = text.split_once(':').context("write WEIGHT:PATH")?;
    Ok((weight.parse()?, path.into()))
}

#[derive(Args)]
pub struct Apply {
    /// A plan's JSON. Each pod's limit becomes the CPU planned for it
    plan: Option<PathBuf>,
}

pub fn load(args: &Load) -> Result<()> {
    let call = |(api, it): (usize, &shop::Api)| {
        let method = it.operation.split(' ').next().unwrap_or_default().parse()?;
        Ok(Call { api, share: it.share, method, url: args.url.join(it.example)?, body: None })
    };
    let get = |(share, path): &(f64, String)| {
        let url = args.url.join(path)?;
        Ok(Call { api: 0, share: *share, method: Method::GET, url, body: None })
    };
    let calls: Result<_> = match args.request.is_empty() {
        true => shop::APIS.iter().enumerate().map(call).collect(),
        false => args.request.iter().map(get).collect(),
    };
    send(args, calls?, summary)
}

pub fn call(args: &Load) -> Result<()> {
    let call = Call { api: 0, share: 1.0, method: Method::GET, url: args.url.clone(), body: None };
    send(args, vec![call], |_, outcomes| outcomes.iter().map(Outcome::millis).collect())
}

/// Prints what `summary` makes of each rate.
fn send(args: &Load, calls: Vec<Call>, summary: fn(u32, &[Outcome]) -> Value) -> Result<()> {
    let generator = Generator::new(calls, reqwest::Client::builder(), Default::default())?;
    generator.try_each().map_err(anyhow::Error::msg)?;
    let [warm_up, duration] =
        [args.warm_up, args.seconds].map(|it| Millis::from_seconds(it.into()));
    for (&rate, seed) in args.rps.iter().zip(args.seed..) {
        let burst = LoadStep { rate: Rps(rate.into()), warm_up, duration, seed };
        let measured = generator.run(burst, &Interrupt::default()).context("interrupted")?;
        let mut result = summary(rate, &measured.outcomes);
        if let Some(fields) = result.as_object_mut().filter(|_| args.each_request) {
            let pair = |it: &Outcome| json!([it.arrival.millis().seconds(), it.latency]);
            fields.insert("requests_s_ms".into(), measured.outcomes.iter().map(pair).collect());
        }
        println!("{result}");
    }
    Ok(())
}

/// A percentile is null if it falls among the failed requests.
fn summary(rate: u32, outcomes: &[Outcome]) -> Value {
    let mut latencies: Vec<f64> = outcomes.iter().map(Outcome::millis).collect();
    let [p50, p95, p99] = [0.5, 0.95, 0.99].map(|q| stats::quantile(&mut latencies, q));
    let all = Scope(vec![true; shop::APIS.len()]);
    let each =
        |seconds| window_latencies(outcomes, &all, Percentile::P95, Millis::from_seconds(seconds));
    json!({
        "rps": rate,
        "requests": outcomes.len(),
        "failed": outcomes.iter().filter(|outcome| outcome.latency.is_none()).count(),
        "latency_ms": {"p50": p50, "p95": p95, "p99": p99},
        "minutes_p95_ms": window_latencies(outcomes, &all, Percentile::P95, WINDOW),
        "each_15s_p95_ms": each(15.0),
        "each_10s_p95_ms": each(10.0),
    })
}

pub fn apply(args: &Apply) -> Result<()> {
    let given = args.plan.as_deref().map(|path| read_allocation(&path.into())).transpose()?;
    let planned = match given {
        Some(GivenAllocation::Plan(services)) => {
            services.into_iter().map(|it| (it.name, it.pods)).collect()
        }
        Some(GivenAllocation::Manifests(_)) => bail!("give a plan's JSON, not manifests"),
        None => Vec::new(),
    };
    let deployed = read_manifests(&[Source::memory("shop.yaml", DEPLOYED)])?;
    let staging = Staging::new(None, NAMESPACE)?;
    let present = staging.states(&deployed.iter().collect::<Vec<_>>())?;
    ensure!(present.iter().all(|it| it.in_place), "this needs Kubernetes 1.33 or later");
    let wanted = present.into_iter().zip(&deployed).map(|(present, deployed)| {
        let original = WorkloadState { replicas: deployed.replicas, ..present };
        let pods = planned.iter().find(|(name, _)| *name == deployed.name);
        pods.map_or_else(|| original.clone(), |(_, pods)| original.sized(pods))
    });
    let wanted: Vec<WorkloadState> = wanted.collect();
    Ok(staging.apply(&wanted, Duration::from_secs(90), &Interrupt::default())?)
}
