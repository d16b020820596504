//! The flags that reach a running system.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::PossibleValuesParser;
use jiff::{SpanRelativeTo, Timestamp};
use tailfit_sources::prometheus::PRODUCERS;

const LONGEST: Duration = Duration::from_secs(100 * 86_400);

/// A point in time, given as a duration before another point or as a timestamp.
#[derive(Clone, Copy)]
pub enum Since {
    Before(Duration),
    At(Timestamp),
}

// Values that may hold a secret are taken as plain text, since clap repeats a value that it refuses.
#[derive(Args)]
#[command(next_help_heading = "Live sources")]
pub struct Live {
    /// Take rates, latency, CPU, throttling and today's pods from here. Needs --namespace
    #[arg(long, value_name = "URL", requires = "namespace")]
    pub prometheus: Option<String>,
    /// How far back from --until to fetch, such as 90m or 7d, or a time such as 2026-03-01T09:00Z
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = since)]
    pub since: Since,
    /// When to fetch up to, as a time or as how long ago, such as 2h [default: now]
    #[arg(long, value_name = "TIME", value_parser = since)]
    pub until: Option<Since>,
    /// Save what was fetched in this folder, as files that need no connection
    #[arg(long, value_name = "FOLDER")]
    pub save_inputs: Option<PathBuf>,
    /// Fetch only traces that reach this service [default: those of the namespace]. May be repeated
    #[arg(long, value_name = "NAME")]
    pub service: Vec<String>,
    /// About how many traces to fetch at most
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub max_traces: u32,
    /// How long otlp://HOST:PORT listens for traces. Ctrl-C ends it sooner
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    pub listen_for: Duration,
    /// Which producer's request metrics to use [default: the first that has data]
    #[arg(long, value_name = "PRODUCER", requires = "prometheus", value_parser = PossibleValuesParser::new(PRODUCERS))]
    pub metrics: Option<String>,
    /// Your own queries, as YAML
    #[arg(long, value_name = "FILE", requires = "prometheus")]
    pub queries: Option<PathBuf>,
    /// The time between two points of a metric [default: by the range and the scrapes]
    #[arg(long, value_name = "TIME", requires = "prometheus", value_parser = duration)]
    pub step: Option<Duration>,
    #[command(flatten)]
    pub access: Access,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Access to live sources")]
pub struct Access {
    /// A file with a bearer token for Prometheus. Or set TAILFIT_PROMETHEUS_TOKEN, or for basic auth
    /// TAILFIT_PROMETHEUS_BASIC=USER:PASSWORD
    #[arg(long, value_name = "FILE")]
    pub prometheus_token_file: Option<PathBuf>,
    /// The tenant, for Mimir or Thanos
    #[arg(long, value_name = "TENANT")]
    pub prometheus_tenant: Option<String>,
    /// A header for Prometheus. May be repeated
    #[arg(long, value_name = "NAME: VALUE")]
    pub prometheus_header: Vec<String>,
    /// A file with a bearer token for Jaeger or Tempo. Or set TAILFIT_TRACES_TOKEN, or for basic auth
    /// TAILFIT_TRACES_BASIC=USER:PASSWORD
    #[arg(long, value_name = "FILE")]
    pub traces_token_file: Option<PathBuf>,
    /// The tenant, for Tempo
    #[arg(long, value_name = "TENANT")]
    pub traces_tenant: Option<String>,
    /// A header for Jaeger or Tempo. May be repeated
    #[arg(long, value_name = "NAME: VALUE")]
    pub traces_header: Vec<String>,
    #[command(flatten)]
    pub wire: Wire,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Access to live sources")]
pub struct Wire {
    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// A PEM certificate and its key, for servers that ask for one
    #[arg(long, value_name = "FILE")]
    pub client_cert: Option<PathBuf>,
    /// How long one request may take
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration)]
    pub timeout: Duration,
    /// How often to try again after a time-out, a broken connection or a busy server
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=20))]
    pub retries: u8,
}

#[derive(Args)]
#[command(next_help_heading = "Sampling a staging cluster")]
pub struct Staging {
    /// Take real samples: resize the pods of --namespace and send them load. Never use it on production
    #[arg(long, requires_all = ["namespace", "target"], conflicts_with = "manifests")]
    pub live: bool,
    /// The front door to which the load goes, such as http://shop.staging.example
    #[arg(long, value_name = "URL", requires = "live")]
    pub target: Option<String>,
    /// What to send for an API, such as '/books=GET /books/7' or '/checkout=POST /checkout @order.json'.
    /// A GET with no id in its route needs none. May be repeated
    #[arg(long, value_name = "API=METHOD PATH [@BODY]", requires = "live")]
    pub request: Vec<String>,
    /// A header for the front door. Or set TAILFIT_TARGET_TOKEN or TAILFIT_TARGET_BASIC. May be repeated
    #[arg(long, value_name = "NAME: VALUE", requires = "live")]
    pub target_header: Vec<String>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME", requires = "live")]
    pub context: Option<String>,
    /// How long each sample is measured, or longer if its percentile needs more requests
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub measure_for: Duration,
    /// How long the load runs before each sample is measured
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    pub warm_up: Duration,
    /// How long pods may take to become ready at their new size
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    pub ready_within: Duration,
    /// Start without asking
    #[arg(long, short, requires = "live")]
    pub yes: bool,
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let span = text.parse::<jiff::Span>().ok();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let is_usable = |time: &Duration| !time.is_zero() && *time <= LONGEST;
    let time = signed.and_then(|time| Duration::try_from(time).ok()).filter(is_usable);
    time.ok_or_else(|| "it must be a time with its unit, such as 30s, 24h or 7d, up to 100d".into())
}

pub(super) fn since(text: &str) -> Result<Since, String> {
    let problem = |cause| format!("{cause}, or a moment with its zone, such as 2026-03-01T09:00Z");
    text.parse().map(Since::At).or_else(|_| duration(text).map(Since::Before).map_err(problem))
}
