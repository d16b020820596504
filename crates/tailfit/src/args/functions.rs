//! The flags of `functions`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use tailfit_core::Millis;
use tailfit_functions::USUAL_HEADROOM;
use tailfit_functions::agents::{Method, Reward, Thrift};

use super::live::{duration, since};
use super::parse::{distinct, within};
use super::{FormatArgs, Report, Seed, Since, Wire};

#[derive(Subcommand)]
pub enum Command {
    /// Write a pool's configuration from a table of durations
    #[command(after_help = "Example:\n  \
        tailfit functions init functions.csv --workload invocations.csv --save pool.yaml")]
    Init(Init),
    /// Train a policy
    #[command(after_help = "Example:\n  \
        tailfit functions train pool.yaml --workload invocations.csv --save policy.safetensors")]
    Train(Train),
    /// Play a workload under a policy and under its rivals, and compare them
    #[command(after_help = "Example:\n  \
        tailfit functions replay pool.yaml --workload invocations.csv --report pool.html")]
    Replay(Replay),
    /// Read OpenWhisk's activations, replay them, and recommend each action's limits
    #[command(
        after_help = "Example:\n  TAILFIT_OPENWHISK_BASIC=UUID:KEY tailfit functions openwhisk https://whisk.example --save whisk"
    )]
    Openwhisk(OpenWhisk),
}

#[derive(Args)]
pub struct Init {
    /// The durations, as CSV: function, and columns such as duration_p50_ms and duration_p99_ms
    pub table: PathBuf,
    /// Where to write the configuration
    #[arg(long, value_name = "FILE")]
    pub save: PathBuf,
    /// Size the pool for these rates, as CSV: time_s or a timestamp, then a column for each function
    #[arg(long, value_name = "FILE")]
    pub workload: Option<PathBuf>,
    /// The pool's CPU, as a multiple of the peak demand. Under 1, the pool is short
    #[arg(long, value_name = "FACTOR", default_value_t = USUAL_HEADROOM, value_parser = |text: &str| within(text.parse().ok(), 0.1..=100.0))]
    pub headroom: f64,
    /// The functions run as Deployments behind Services, with no gateway that starts containers
    #[arg(long)]
    pub no_gateway: bool,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct Files {
    /// The pool's configuration, as `functions init` writes it
    #[arg(value_name = "POOL")]
    pub config: PathBuf,
    /// Rates over time, as CSV: time_s or a timestamp, then a column for each function
    #[arg(long, value_name = "FILE")]
    pub workload: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Learner {
    /// One policy for all functions
    MaPpo,
    /// An agent for each function, with the team's reward, as published
    MaPpoPaper,
    /// An independent agent for each function
    Ppo,
}

impl From<Learner> for Method {
    fn from(learner: Learner) -> Self {
        match learner {
            Learner::MaPpo => Self::Shared,
            Learner::MaPpoPaper => Self::MaPpo,
            Learner::Ppo => Self::Ppo,
        }
    }
}

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    pub files: Files,
    /// Where to write the policy
    #[arg(long, value_name = "FILE")]
    pub save: PathBuf,
    /// The learning method [default: ma-ppo, or that of --from]
    #[arg(long)]
    pub method: Option<Learner>,
    /// Continue training this policy. `shipped` is the one that comes with tailfit
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// How long to train [default: 300 for ma-ppo, and else from 100 to 600, by the number of functions]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub rounds: Option<u32>,
    /// The reward's weight on utilisation, for ppo and ma-ppo-paper [default: 0.3]
    #[arg(long, value_name = "WEIGHT", value_parser = weight)]
    pub alpha: Option<f64>,
    /// The reward's weight on meeting the objective [default: 0.7]
    #[arg(long, value_name = "WEIGHT", value_parser = weight)]
    pub beta: Option<f64>,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub format: FormatArgs,
}

fn weight(text: &str) -> Result<f64, String> {
    within(text.parse().ok(), 0.0..=1.0)
}

impl Train {
    pub fn reward(&self) -> Reward {
        let usual = Reward::default();
        Reward {
            utilization: self.alpha.unwrap_or(usual.utilization),
            preservation: self.beta.unwrap_or(usual.preservation),
            ..usual
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Rival {
    MaPpo,
    Ppo,
    Isolated,
    Ensure,
    Knative,
    Queueing,
    MaPpoPaper,
    Openwhisk,
    /// The policy that comes with tailfit, beside your own ma-ppo
    Shipped,
    /// ma-ppo, ppo, isolated, ensure, knative and queueing
    All,
}

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    pub files: Files,
    /// A trained policy [default: the one that comes with tailfit]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// The rivals, separated by commas. ppo, isolated and ma-ppo-paper are trained first
    #[arg(
        long,
        value_name = "RIVALS",
        default_value = "ensure,knative,queueing",
        value_delimiter = ','
    )]
    against: Vec<Rival>,
    /// The share of a function's requests that ma-ppo lets miss to save a core [default: 0.04, or
    /// less if that serves under 99% of requests in time]
    #[arg(long, value_name = "SHARE", value_parser = |text: &str| within(text.parse().ok(), Thrift::RANGE).map(Thrift))]
    pub thrift: Option<Thrift>,
    /// How long to train the rivals that learn [default: from 100 to 600, by the number of functions]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub rounds: Option<u32>,
    /// The most requests to simulate in one run. If the workload has more, only its busiest part is played
    #[arg(long, value_name = "REQUESTS", default_value_t = 1e7, value_parser = |text: &str| within(text.parse().ok(), 1e4..=1e9))]
    pub budget: f64,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(flatten)]
    pub report: Report,
}

impl Replay {
    /// Each once, in the order given.
    pub fn rivals(&self) -> Vec<Rival> {
        use Rival::{Ensure, Isolated, Knative, MaPpo, Ppo, Queueing};
        distinct(self.against.iter().flat_map(|it| match it {
            Rival::All => &[MaPpo, Ppo, Isolated, Ensure, Knative, Queueing],
            one => std::slice::from_ref(one),
        }))
    }
}

#[derive(Args)]
pub struct OpenWhisk {
    /// The API host. Set TAILFIT_OPENWHISK_BASIC to the key, which looks like UUID:KEY
    pub url: String,
    /// The OpenWhisk namespace. `_` is the one that the key belongs to
    #[arg(long, value_name = "NAME", default_value = "_")]
    pub namespace: String,
    /// How far back from --until to fetch, such as 90m or 7d, or a time such as 2026-03-01T09:00Z
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = since)]
    pub since: Since,
    /// When to fetch up to, as a time or as how long ago, such as 2h [default: now]
    #[arg(long, value_name = "TIME", value_parser = since)]
    pub until: Option<Since>,
    /// An action's objective, such as resize=300ms [default: twice its warm p99]. May be repeated
    #[arg(long, value_name = "ACTION=LATENCY", value_parser = objective)]
    pub objective: Vec<(String, Millis)>,
    /// About how many activations to fetch at most
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..=5_000_000))]
    pub max_activations: u32,
    /// Write pool.yaml and workload.csv in this folder, for `functions replay`
    #[arg(long, value_name = "FOLDER")]
    pub save: Option<PathBuf>,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub wire: Wire,
    #[command(flatten)]
    pub format: FormatArgs,
}

fn objective(text: &str) -> Result<(String, Millis), String> {
    let (action, time) = text.rsplit_once('=').ok_or("it must look like resize=300ms")?;
    Ok((action.trim().into(), Millis::from_seconds(duration(time.trim())?.as_secs_f64())))
}
