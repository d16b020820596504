//! The flags that describe an application, which several commands share.

use std::path::PathBuf;

use clap::Args;
use tailfit_core::{Cores, Millis, Nodes, Rps};
use tailfit_inputs::quantity;
use tailfit_pipeline::NodeOptions;
use tailfit_services::bindings::Policy;
use tailfit_traces::Class;

use super::Live;
use super::parse::{count, rate, within};

#[derive(Args)]
pub struct Input {
    /// Trace files or folders (Jaeger, OTLP, Tempo or Zipkin), - for standard input, the URL of
    /// Jaeger or Tempo, or otlp://HOST:PORT to take pushed traces
    #[arg(required = true, value_name = "TRACES")]
    pub traces: Vec<PathBuf>,
    #[command(flatten)]
    pub facts: Facts,
}

#[derive(Args)]
pub struct Facts {
    /// Measured CPU use for each service, as CSV or as the output of `kubectl top pods`
    #[arg(long, value_name = "FILE")]
    pub usage: Option<PathBuf>,
    /// The front door's requests a second while `kubectl top pods` ran. Without it, no pod is made smaller [default: --rps]
    #[arg(long, value_name = "N", requires = "usage", value_parser = rate)]
    pub usage_rps: Option<Rps>,
    /// The command's --rps, if it has one.
    #[arg(skip)]
    pub planned_rps: Option<Rps>,
    /// Measured rates, latency and throttling, as --save-inputs writes them
    #[arg(long, value_name = "FILE", conflicts_with = "prometheus")]
    pub traffic: Option<PathBuf>,
    #[command(flatten)]
    pub roots: Roots,
    #[command(flatten)]
    pub kernel: Kernel,
    #[command(flatten)]
    pub live: Live,
}

#[derive(Args, Clone, Default)]
pub struct Roots {
    /// A service at which users' requests begin. Other traces then count as background load. May be repeated
    #[arg(long, value_name = "SERVICE")]
    pub entry: Vec<String>,
    /// Give a class to the root spans whose name holds ROOT: request, probe, ping, scheduled, message,
    /// stream, load-generator or background. May be repeated
    #[arg(long, value_name = "ROOT=CLASS", value_parser = class)]
    pub class: Vec<(String, Class)>,
}

#[derive(Args)]
pub struct Kernel {
    /// Your nodes' CONFIG_HZ. The twin then lets a pod run half a tick past its quota, as Linux does
    /// [default: hold every quota exactly, which is safe on any kernel]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(100..=1000))]
    kernel_hz: Option<u32>,
}

impl Kernel {
    /// How far past its quota a pod may run.
    pub fn overrun(&self) -> Millis {
        self.kernel_hz.map_or(Millis::ZERO, |ticks| Millis::from_seconds(0.5 / f64::from(ticks)))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Nodes")]
pub struct NodeArgs {
    /// The share of each node's CPU that other workloads keep busy, such as 0.7. Pods whose limit is
    /// above their request are then sized to burst [default: from the node exporter's metrics]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true, value_parser = |text: &str| within(text.parse().ok(), 0.0..=1.0))]
    node_load: Option<f64>,
    /// The cores of each node. It needs --node-load [default: 8]
    #[arg(long, value_name = "N", requires = "node_load", allow_negative_numbers = true, value_parser = |text: &str| count(text, Nodes::MOST_CORES))]
    node_cores: Option<u32>,
    /// Pack the pods on this many nodes, where they compete with each other too. It needs --node-load
    /// [default: no two pods share a node]
    #[arg(long, value_name = "N", requires = "node_load", allow_negative_numbers = true, value_parser = |text: &str| count(text, 1024))]
    node_count: Option<u32>,
    /// Treat every pod as if its limit were its request
    #[arg(long)]
    no_bursting: bool,
}

impl NodeArgs {
    pub fn options(&self) -> NodeOptions {
        let (cores, count) = (self.node_cores.unwrap_or(Nodes::USUAL_CORES), self.node_count);
        let stated = self.node_load.map(|load| Nodes { cores, load, count });
        NodeOptions { stated, no_bursting: self.no_bursting }
    }
}

impl Input {
    /// Every file that is read, with the manifests.
    pub fn files<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a PathBuf> {
        self.traces.iter().chain(self.facts.files()).chain(&cluster.manifests)
    }
}

impl Facts {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.usage.iter().chain(&self.traffic).chain(&self.live.queries)
    }
}

#[derive(Args)]
pub struct Rate {
    /// Front-door requests a second [default: the peak in the metrics, or else what the traces show]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = rate)]
    pub rps: Option<Rps>,
}

#[derive(Args, Clone, Default)]
pub struct Pairs {
    /// Use only the workloads, traces and metrics of this namespace
    #[arg(long, short, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Pair a service in the traces with a workload, given as NAME or NAMESPACE/NAME. May be repeated
    #[arg(long, value_name = "SERVICE=WORKLOAD", value_parser = pair)]
    pub map: Vec<(String, String)>,
}

#[derive(Args)]
#[command(next_help_heading = "Pods and prices")]
pub struct Cluster {
    /// Kubernetes manifests, as a file or folder of YAML or JSON. May be repeated
    #[arg(long, value_name = "FILE")]
    pub manifests: Vec<PathBuf>,
    #[command(flatten)]
    pub pairs: Pairs,
    /// The size of today's pods, where no manifest says
    #[arg(long, value_name = "CORES", default_value_t = Policy::default().pod_cpu, value_parser = pod_size)]
    pub pod_cpu: Cores,
    /// Change only replicas
    #[arg(long)]
    pub keep_pod_size: bool,
    /// The smallest pod to plan, such as 100m. Raise it for services that need CPU to start
    /// [default: 50m, and 200m where a patch would lower a limit]
    #[arg(long, value_name = "CORES", value_parser = pod_size)]
    pub min_pod_cpu: Option<Cores>,
    /// The highest share of its request that a pod may use [default: 0.95; a pod that may burst may use all of it]
    #[arg(long, value_name = "SHARE", value_parser = |text: &str| within(text.parse().ok(), 0.05..=0.99))]
    pub max_utilization: Option<f64>,
    #[command(flatten)]
    pub prices: Prices,
}

#[derive(Args)]
#[command(next_help_heading = "Pods and prices")]
pub struct Prices {
    /// The price of a core for an hour
    #[arg(long, value_name = "PRICE", default_value_t = Policy::default().core_hour_price, value_parser = |text: &str| within(text.parse().ok(), 1e-6..=1e6))]
    pub cpu_price: f64,
    /// The price of a GiB for an hour
    #[arg(long, value_name = "PRICE", default_value_t = Policy::default().gibibyte_hour_price, value_parser = |text: &str| within(text.parse().ok(), 0.0..=1e6))]
    pub memory_price: f64,
}

impl Cluster {
    pub fn policy(&self) -> Policy {
        Policy {
            pod_cpu: self.pod_cpu,
            keep_pod_size: self.keep_pod_size,
            min_pod_cpu: self.min_pod_cpu.unwrap_or(Policy::default().min_pod_cpu),
            min_limit: self.min_pod_cpu.unwrap_or(Policy::default().min_limit),
            max_utilization: self.max_utilization,
            ..self.prices.policy()
        }
    }
}

impl Prices {
    pub fn policy(&self) -> Policy {
        Policy {
            core_hour_price: self.cpu_price,
            gibibyte_hour_price: self.memory_price,
            ..Policy::default()
        }
    }
}

#[derive(Args)]
pub struct CacheArgs {
    /// Where trained models are kept [default: tailfit in the user's cache folder]
    #[arg(long, value_name = "FOLDER", env = "TAILFIT_CACHE_DIR", help_heading = None::<&str>)]
    pub cache_dir: Option<PathBuf>,
}

fn pod_size(text: &str) -> Result<Cores, String> {
    within(quantity::parse(text), 0.01..=1024.0)
        .map(|cores| Cores::from_millicores(Cores(cores).millicores()))
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (service, workload) = text.rsplit_once('=').ok_or("it must look like SERVICE=WORKLOAD")?;
    Ok((service.trim().into(), workload.trim().into()))
}

fn class(text: &str) -> Result<(String, Class), String> {
    let (root, class) = text.rsplit_once('=').ok_or("it must look like ROOT=CLASS")?;
    Ok((root.trim().into(), class.parse()?))
}
