//! The flags of `failures`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use tailfit_failures::windows::USUAL_STEPS;
use tailfit_failures::{TrainingConfig, eegnet};

use super::live::{duration, since};
use super::{Access, FormatArgs, Report, Seed, Since};

#[derive(Subcommand)]
pub enum Command {
    /// Build labelled windows from the history in Prometheus
    #[command(after_help = "Example:\n  \
        tailfit failures record --prometheus http://localhost:9090 --namespace shop --since 7d --save history.csv")]
    Record(Record),
    /// Train a model on labelled windows
    #[command(after_help = "Example:\n  \
        tailfit failures train history.csv --save failures.safetensors")]
    Train(Train),
    /// Evaluate a model on labelled windows
    #[command(after_help = "Example:\n  \
        tailfit failures eval failures.safetensors later.csv --report failures.html")]
    Eval(Eval),
    /// Predict how containers will end, from a file of windows or from Prometheus
    #[command(after_help = "Example:\n  \
        tailfit failures predict shipped --prometheus http://localhost:9090 --namespace shop")]
    Predict(Predict),
}

#[derive(Args)]
pub struct Scope {
    /// Only this namespace [default: all]
    #[arg(long, short, value_name = "NAME", requires = "prometheus")]
    pub namespace: Option<String>,
    /// Only the containers of this name
    #[arg(long, value_name = "NAME", requires = "prometheus")]
    pub container: Option<String>,
    /// The last moment to look at, as a time or as how long ago, such as 2h [default: now]
    #[arg(long, value_name = "TIME", value_parser = since, requires = "prometheus")]
    pub until: Option<Since>,
    #[command(flatten)]
    pub access: Access,
}

#[derive(Args)]
pub struct Record {
    /// The address of Prometheus. It must have the series of cAdvisor and of kube-state-metrics
    #[arg(long, value_name = "URL")]
    pub prometheus: String,
    /// Where to write the windows, as CSV
    #[arg(long, value_name = "FILE")]
    pub save: PathBuf,
    /// How far back from --until to fetch, such as 90m or 7d, or a time such as 2026-03-01T09:00Z
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = since)]
    pub since: Since,
    /// The time between two steps, in whole seconds
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = whole_seconds)]
    pub slot: Duration,
    /// How far ahead to predict: the least time from the end of a window to the end of its container [default: 10 slots]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub lead: Option<Duration>,
    /// The slots in a window
    #[arg(long, value_name = "N", default_value_t = USUAL_STEPS as u16, value_parser = clap::value_parser!(u16).range(3..=1000))]
    pub steps: u16,
    /// Write each run of a container as one window, up to its end. That suits `predict`, and not `train`
    #[arg(long, conflicts_with_all = ["lead", "steps"])]
    pub whole_runs: bool,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub format: FormatArgs,
}

fn whole_seconds(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|it| it.subsec_nanos() == 0)
        .ok_or_else(|| "it must be whole seconds".into())
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Method {
    /// The best in cross-validation of forest, minirocket, eegnet-se and their means
    Auto,
    EegnetSe,
    Eegnet,
    Minirocket,
    Forest,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Augment {
    DgwSd,
    None,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Activation {
    Elu,
    Hardswish,
    Relu6,
    LeakyRelu,
}

#[derive(Args)]
pub struct Train {
    /// Labelled windows, as CSV or .ts
    pub data: PathBuf,
    /// Where to write the model
    #[arg(long, value_name = "FILE")]
    pub save: PathBuf,
    #[arg(long, default_value = "auto")]
    pub method: Method,
    /// Whether networks also learn from a time-warped copy of each window [default: dgw-sd]
    #[arg(long, value_name = "WAY")]
    pub augment: Option<Augment>,
    /// The activation function after each convolution of a network [default: elu]
    #[arg(long, value_name = "NAME")]
    pub activation: Option<Activation>,
    /// Leave these families out, separated by commas, to evaluate the model on them afterwards
    #[arg(long, value_name = "FAMILIES", value_delimiter = ',')]
    pub hold_out: Vec<String>,
    #[command(flatten)]
    pub seed: Seed,
    #[command(flatten)]
    pub format: FormatArgs,
}

impl Train {
    pub fn training_config(&self) -> TrainingConfig {
        use tailfit_failures::Method as One;
        let auto = TrainingConfig::auto(self.seed.seed);
        let methods = match self.method {
            Method::Auto => auto.methods.clone(),
            Method::EegnetSe => vec![One::EegnetSe],
            Method::Eegnet => vec![One::Eegnet],
            Method::Minirocket => vec![One::Minirocket],
            Method::Forest => vec![One::Forest],
        };
        let activation = match self.activation {
            None | Some(Activation::Elu) => eegnet::Activation::Elu,
            Some(Activation::Hardswish) => eegnet::Activation::Hardswish,
            Some(Activation::Relu6) => eegnet::Activation::Relu6,
            Some(Activation::LeakyRelu) => eegnet::Activation::LeakyRelu,
        };
        let augments = self.augment != Some(Augment::None);
        TrainingConfig { methods, activation, augments, ..auto }
    }
}

#[derive(Args)]
pub struct Eval {
    /// A model's file, or `shipped` for tailfit's own
    pub model: PathBuf,
    /// Labelled windows that it was not trained on, as CSV or .ts
    pub data: PathBuf,
    /// Only these families, separated by commas
    #[arg(long, value_name = "FAMILIES", value_delimiter = ',')]
    pub families: Vec<String>,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Args)]
pub struct Predict {
    /// A model's file, or `shipped` for tailfit's own
    pub model: PathBuf,
    /// Windows, as CSV or .ts
    #[arg(required_unless_present = "prometheus", conflicts_with = "prometheus")]
    pub data: Option<PathBuf>,
    /// Predict for the containers that run now, in place of a file
    #[arg(long, value_name = "URL")]
    pub prometheus: Option<String>,
    /// The time between two steps of the file, to give the time left in seconds [default: what `record` wrote]
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "prometheus")]
    pub slot: Option<Duration>,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub format: FormatArgs,
}
