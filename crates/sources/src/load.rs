//! Open-loop load: requests leave at random times, whether or not earlier ones have come back.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, ClientBuilder};
pub use reqwest::{Method, Url};
use tailfit_core::scoring::Outcome;
use tailfit_core::{Millis, Nanos, Rps, hash};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::Interrupt;

/// A request that takes longer has failed.
pub const TIME_OUT: Millis = Millis::from_seconds(10.0);
/// With this many requests open, a new one fails without being sent. That protects an overloaded
/// target.
const MAX_IN_FLIGHT: usize = 900;

/// One kind of request in the mix.
#[derive(Clone, Debug)]
pub struct Call {
    /// The API that it exercises, by position.
    pub api: usize,
    /// Its weight in the mix.
    pub share: f64,
    /// Its method.
    pub method: Method,
    /// Where it goes.
    pub url: Url,
    /// Its body, which is sent as JSON unless a header says otherwise.
    pub body: Option<String>,
}

/// A period of load at one rate.
#[derive(Clone, Copy, Debug)]
pub struct LoadStep {
    /// Its rate.
    pub rate: Rps,
    /// How long queues are given to fill before anything is measured.
    pub warm_up: Millis,
    /// How long latency is measured.
    pub duration: Millis,
    /// The seed of the arrival times and of the choice of requests.
    pub seed: u64,
}

/// What a burst measured.
#[derive(Debug, Default)]
pub struct Measurement {
    /// The requests of the measured time. One that failed has no latency.
    pub outcomes: Vec<Outcome>,
    /// The error of the first request that failed.
    pub first_failure: Option<String>,
}

/// Sends a mix of requests.
pub struct Generator {
    client: Client,
    calls: Vec<Call>,
    has_type: bool,
    runtime: tokio::runtime::Runtime,
}

impl Generator {
    /// `builder` carries any certificates, and `headers` go with every request.
    pub fn new(calls: Vec<Call>, builder: ClientBuilder, headers: HeaderMap) -> io::Result<Self> {
        crate::prepare_tls();
        let has_type = headers.contains_key(CONTENT_TYPE);
        // A Service balances connections, not requests, so reusing connections would leave new pods
        // idle.
        let client = builder
            .pool_max_idle_per_host(0)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(duration(TIME_OUT))
            .default_headers(headers)
            .build()
            .map_err(io::Error::other)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { client, calls, has_type, runtime })
    }

    /// Sends each kind of request once, and says which one fails and why.
    pub fn try_each(&self) -> Result<(), String> {
        self.calls.iter().try_for_each(|call| self.runtime.block_on(self.send(call)))
    }

    /// `None` if it was interrupted.
    pub fn run(&self, burst: LoadStep, interrupt: &Interrupt) -> Option<Measurement> {
        self.runtime.block_on(async {
            let (start, slots) = (Instant::now(), Arc::new(Semaphore::new(MAX_IN_FLIGHT)));
            let mut sent = tokio::task::JoinSet::new();
            for (at, key) in arrivals(burst) {
                let due = start + duration(at);
                tokio::time::sleep_until(due).await;
                if interrupt.is_raised() {
                    return None;
                }
                let call = self.pick(key)?;
                let (api, reply, slot) =
                    (call.api, self.send(call), slots.clone().try_acquire_owned());
                sent.spawn(async move {
                    let result = match &slot {
                        Ok(_) => reply.await,
                        Err(_) => Err(format!(
                            "more than {MAX_IN_FLIGHT} requests were waiting for an answer"
                        )),
                    };
                    // Latency counts from the scheduled time, so that a late sender cannot hide a
                    // slow target.
                    let latency = Millis::from_seconds(due.elapsed().as_secs_f64());
                    ((at - burst.warm_up).nanos(), api, result.map(|()| latency))
                });
            }
            let mut measurement = Measurement::default();
            for (arrival, api, result) in sent.join_all().await {
                if arrival >= Nanos(0) {
                    let latency = result.as_ref().ok().copied();
                    measurement.outcomes.push(Outcome { arrival, api, latency });
                    measurement.first_failure = measurement.first_failure.or(result.err());
                }
            }
            Some(measurement)
        })
    }

    fn pick(&self, key: u64) -> Option<&Call> {
        let total: f64 = self.calls.iter().map(|call| call.share).sum();
        let mut left = hash::unit(hash::mix(key, 0)) * total;
        let reached = self.calls.iter().find(|call| {
            left -= call.share;
            left <= 0.0
        });
        reached.or(self.calls.last())
    }

    fn send(&self, call: &Call) -> impl Future<Output = Result<(), String>> + use<> {
        let mut request = self.client.request(call.method.clone(), call.url.clone());
        if let Some(body) = &call.body {
            request = request.body(body.clone());
            if !self.has_type {
                request = request.header(CONTENT_TYPE, "application/json");
            }
        }
        let (name, is_get) =
            (format!("{} {}", call.method, call.url.path()), call.method == Method::GET);
        async move {
            let failed =
                |error: reqwest::Error| format!("{name}: {}", crate::transport::root_cause(error));
            let mut reply = request.send().await.map_err(failed)?;
            while reply.chunk().await.map_err(failed)?.is_some() {}
            match reply.status().as_u16() {
                // A form often answers with a redirect. Any other redirect comes from the ingress,
                // not the service.
                302 | 303 if !is_get => Ok(()),
                200..=299 | 304 => Ok(()),
                _ => Err(format!("{name} answered {}", reply.status())),
            }
        }
    }
}

/// The times of a Poisson process, each with a key of its own.
fn arrivals(burst: LoadStep) -> impl Iterator<Item = (Millis, u64)> {
    let seed = hash::derive(burst.seed, "load");
    let next = move |at: &mut Millis, index: u64| {
        let key = hash::mix(seed, index);
        *at += Millis::from_seconds(-hash::unit(key).ln() / burst.rate.0);
        Some((*at, key))
    };
    (0..).scan(Millis::ZERO, next).take_while(move |(at, _)| *at < burst.warm_up + burst.duration)
}

fn duration(time: Millis) -> Duration {
    Duration::from_secs_f64(time.seconds())
}
