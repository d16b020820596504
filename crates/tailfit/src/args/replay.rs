//! The flags of `replay`.

use std::path::PathBuf;

use clap::Args;
use tailfit_core::control::FastScrape;
use tailfit_core::{Millis, Objective, Rps};
use tailfit_pipeline::replay::Shard;
use tailfit_replay::{Rival, Scenario};

use super::parse::{distinct, rate, within};
use super::{CacheArgs, Cluster, FormatArgs, Input, NodeArgs, Report, Seed};

#[derive(Args)]
pub struct Replay {
    /// An objective, such as p95=300ms, or /checkout:p99=1s for one API. May be repeated
    #[arg(long, required = true, value_name = "[API:]pNN=LATENCY")]
    pub slo: Vec<Objective>,
    /// Rates over time, as CSV: time_s or a timestamp, then rps or a column for each API
    /// [default: the rates in the metrics]
    #[arg(long, value_name = "FILE", required_unless_present_any = ["prometheus", "traffic"])]
    pub workload: Option<PathBuf>,
    /// Scale the workload to this peak
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = rate)]
    pub peak_rps: Option<Rps>,
    /// The rivals, separated by commas: hpa, hpa-tuned, hpa-best, hpa-planned, usage-target, vpa,
    /// krr-hpa, firm, autothrottle, graf, foresight; or all
    #[arg(long, value_name = "RIVALS", default_value = "hpa", value_delimiter = ',', value_parser = rivals)]
    against: Vec<Rivals>,
    /// Set each request to its limit, so that no pod bursts for free
    #[arg(long)]
    pub guaranteed: bool,
    /// Make the simulation differ from tailfit's model: CPU costs off by up to 30%, idle CPU, bursty arrivals and slow starts
    #[arg(long)]
    pub mismatch: bool,
    /// An event to simulate: surge, api-mix, release, rollout, noisy-neighbour, slow-dependency,
    /// lost-pod, unready-pod, metrics-gap, outage, sticky, node-wait or cost-swings
    #[arg(long, value_name = "NAME")]
    pub scenario: Option<Scenario>,
    /// Let tailfit control only these services, separated by commas. The rival hpa controls the rest
    #[arg(long, value_name = "SERVICES", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Keep enough pods to meet the objective if any one pod is lost
    #[arg(long)]
    pub spare_pod: bool,
    /// Prometheus scrapes the ingress at this interval, from 1 to 5 seconds,
    /// so that tailfit sees a surge between its decisions
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true, value_parser = fast_scrape)]
    pub fast_scrape: Option<Millis>,
    /// The requests to simulate for each controller. A larger workload is cut into windows, or scaled
    /// down [default: a few minutes' worth]
    #[arg(long, value_name = "REQUESTS", value_parser = |text: &str| within(text.parse().ok(), 1e4..=1e12))]
    pub budget: Option<f64>,
    /// Play this many windows (3 or more) of 20 minutes at full load, or every window if there are fewer
    #[arg(long, value_name = "N", conflicts_with = "budget", value_parser = clap::value_parser!(u16).range(3..))]
    pub windows: Option<u16>,
    /// Play only this share of the runs, such as 0/4 for the first of four
    #[arg(long, value_name = "I/N", requires = "save", conflicts_with_all = ["merge", "report"], value_parser = shard)]
    pub shard: Option<Shard>,
    /// The file for the shard's runs
    #[arg(long, value_name = "FILE", requires = "shard")]
    pub save: Option<PathBuf>,
    /// Give the result from the files of all shards. The other flags must be the same as for the shards
    #[arg(long, value_name = "FILES", num_args = 1..)]
    pub merge: Vec<PathBuf>,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub cache: CacheArgs,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(flatten)]
    pub report: Report,
    #[command(flatten)]
    pub nodes: NodeArgs,
}

fn fast_scrape(text: &str) -> Result<Millis, String> {
    let (seconds, longest) = (text.trim_end_matches('s').parse(), FastScrape::LONGEST_INTERVAL);
    let interval = seconds.ok().filter(|it| *it > 0).map(|it: u8| Millis::from_seconds(it.into()));
    let cause = format!("it must be a whole number of seconds from 1 to {}", longest.seconds());
    interval.filter(|it| *it <= longest).ok_or(cause)
}

fn shard(text: &str) -> Result<Shard, String> {
    let read = |(index, count): (&str, &str)| Shard::new(index.parse().ok()?, count.parse().ok()?);
    text.split_once('/').and_then(read).ok_or("it must be like 0/4, 1/4, 2/4 or 3/4".into())
}

#[derive(Clone)]
struct Rivals(Vec<Rival>);

fn rivals(text: &str) -> Result<Rivals, String> {
    match text.trim() {
        "all" => Ok(Rivals(Rival::ALL.map(|(rival, _)| rival).into())),
        name => Ok(Rivals(vec![name.parse()?])),
    }
}

impl Replay {
    /// Each once, in the order given.
    pub fn rivals(&self) -> Vec<Rival> {
        distinct(self.against.iter().flat_map(|it| &it.0))
    }
}
