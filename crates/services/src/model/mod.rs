//! Models of end-to-end latency, given each service's load and pods.

mod evaluation;
mod graf;
mod load_range;
mod network;
mod profile;
mod queueing;
mod training;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{App, Millis, ObjectiveError, Sample, Samples, ServiceLoad, Target, stats};
use tailfit_learn::file::{self, FileError, Format, Opened};

pub use evaluation::Evaluation;
use graf::{Graf, Scaling};
use load_range::LoadRange;
pub use network::{Loads, Slope};
use network::{Network, Row};
pub(crate) use profile::{Profile, SlotProfile};
pub(crate) use queueing::PodDelay;
pub use training::Training;

const FORMAT: Format = Format { kind: "latency model", version: 1 };
/// GRAF's network can predict a latency below zero.
const LEAST_LATENCY: Millis = Millis(0.001);
const LEAST_SAMPLES: usize = 10;
/// A sample's CPU per call is believed within these factors of the usual.
const COST_FACTORS: [f64; 2] = [0.5, 2.0];
/// Outside these, it is in another unit or was not measured, and is ignored.
const PLAUSIBLE_FACTORS: std::ops::Range<f64> = 0.1..10.0;

/// Why a model cannot be made or used.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// Its file is unusable.
    #[error(transparent)]
    File(#[from] FileError),
    /// Its target names no API.
    #[error(transparent)]
    Target(#[from] ObjectiveError),
    /// The samples or the traces are of another application.
    #[error("is about other services: it has {found}, but {wanted} are needed")]
    OtherServices {
        /// The services that are there.
        found: String,
        /// The services that should be.
        wanted: String,
    },
    /// There is too little to learn from.
    #[error("has {0} sample(s), and training needs at least {LEAST_SAMPLES}")]
    TooFewSamples(usize),
}

/// A kind of latency model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// tailfit's network, which corrects a queueing estimate.
    QueueingGnn,
    /// The paper's network and loss.
    Graf,
    /// The same without message passing.
    GrafNoMpnn,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 3] = [Self::QueueingGnn, Self::Graf, Self::GrafNoMpnn];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::QueueingGnn => "queueing-gnn",
            Self::Graf => "graf",
            Self::GrafNoMpnn => "graf-no-mpnn",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Method {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let method = Self::ALL.into_iter().find(|method| method.name() == text);
        method.ok_or_else(|| format!("the methods are {}", listed(Self::ALL.map(Self::name))))
    }
}

/// Everything in a model file except the weights.
#[derive(Clone, Serialize, Deserialize)]
struct Description {
    method: Method,
    target: Target,
    /// The bound is the estimate times this.
    margin: f64,
    samples: usize,
    /// Whether it has learned from live samples, and so may know what the twin does not.
    live: bool,
    profile: Profile,
    /// `None` once the model is carried over to other services.
    load_range: Option<LoadRange>,
    scaling: Option<Scaling>,
    /// By service, the median CPU per call of the samples that it learned from, where they had that.
    /// It learns the latency at this cost, so only the drift around it is taken out of a sample.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    usual_costs: BTreeMap<String, Millis>,
}

impl Description {
    fn queueing_gnn(&self, seed: u64) -> Result<queueing::QueueingGnn, ModelError> {
        let apis = self.profile.apis.iter().map(|api| (api.name.as_str(), api.background));
        let scope = self.target.scope_among(apis)?;
        let (profile, percentile) = (self.profile.clone(), self.target.percentile);
        Ok(queueing::QueueingGnn::new(profile, &scope, percentile, self.load_range, seed))
    }

    fn network(&self, seed: u64) -> Result<Box<dyn Network>, ModelError> {
        let Some(scaling) = self.scaling.clone() else {
            return Ok(Box::new(self.queueing_gnn(seed)?));
        };
        let passes_messages = self.method == Method::Graf;
        Ok(Box::new(Graf::new(&self.profile, scaling, self.load_range, passes_messages, seed)))
    }

    fn service_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.profile.services.iter().map(|service| service.name.as_str())
    }

    fn median_costs(&self, samples: &Samples) -> BTreeMap<String, Millis> {
        let of_service = |name: &str| {
            let at = best_match(name, samples.services.iter().map(String::as_str).enumerate())?;
            let costs = samples.rows.iter().filter_map(|row| Some((*row.cpu_per_call.get(at)?)?.0));
            let median = stats::quantile(&mut Vec::from_iter(costs.filter(|it| *it > 0.0)), 0.5)?;
            Some((name.to_owned(), Millis(median)))
        };
        self.service_names().filter_map(of_service).collect()
    }

    /// A service with no columns is taken to be outside our control.
    fn rows(&self, samples: &Samples) -> Result<Vec<Row>, ModelError> {
        let names = || samples.services.iter().map(String::as_str);
        let columns: Vec<_> =
            self.service_names().map(|name| best_match(name, names().enumerate())).collect();
        if 2 * columns.iter().flatten().count() <= samples.services.len() {
            let wanted = listed(self.service_names());
            return Err(ModelError::OtherServices { found: listed(names()), wanted });
        }
        let row = |sample: &Sample| {
            let (mut loads, mut extra_cpu) = (Vec::new(), Millis::ZERO);
            for (id, (at, service)) in columns.iter().zip(&self.profile.services).enumerate() {
                let measured = at.and_then(|at| *sample.cpu_per_call.get(at)?);
                let usual = self.usual_costs.get(&service.name).copied().unwrap_or(service.cpu);
                let [least, most] = COST_FACTORS;
                let factor =
                    measured.map(|it| it / usual).filter(|it| PLAUSIBLE_FACTORS.contains(it));
                let factor = factor.map_or(1.0, |it| it.clamp(least, most));
                // Costlier calls fill a pod just as usual ones fill a smaller pod.
                let scaled = |load: ServiceLoad| ServiceLoad { cpu: load.cpu / factor, ..load };
                loads.push(at.map(|at| scaled(sample.services[at])));
                // The profile counts visits for all APIs together, so one API's share is unknown.
                if factor != 1.0 && self.target.api.is_none() && self.profile.is_awaited(id) {
                    extra_cpu += service.cpu * service.visits * (factor - 1.0);
                }
            }
            let extra_cpu = extra_cpu.min(sample.latency / 2.0);
            Row { loads, latency: sample.latency - extra_cpu, extra_cpu }
        };
        Ok(samples.rows.iter().map(row).collect())
    }
}

/// A trained latency model for one target of one application.
#[derive(Clone)]
pub struct Model {
    description: Description,
    network: Box<dyn Network>,
    latencies: Vec<f64>,
}

impl Model {
    /// Reads a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        let opened = Opened::new(bytes, FORMAT)?;
        let description: Description = opened.description()?;
        let Description { profile, scaling, .. } = &description;
        let fits = scaling.as_ref().is_none_or(|scaling| scaling.fits(profile));
        if !fits || !profile.is_consistent() || profile.services.is_empty() {
            return Err(FileError::Damaged("its graph and its services disagree".into()).into());
        }
        let mut network = description.network(0)?;
        opened.load_into(network.parameters())?;
        Ok(Self { description, network, latencies: Vec::new() })
    }

    /// The content of its file.
    pub fn to_bytes(&mut self) -> Result<Vec<u8>, ModelError> {
        Ok(file::write(FORMAT, &self.description, self.network.parameters())?)
    }

    /// Its kind.
    pub fn method(&self) -> Method {
        self.description.method
    }

    /// What it predicts.
    pub fn target(&self) -> &Target {
        &self.description.target
    }

    /// The services that it knows, in order.
    pub fn services(&self) -> impl Iterator<Item = &str> {
        self.description.service_names()
    }

    /// How many samples it learned from.
    pub fn samples(&self) -> usize {
        self.description.samples
    }

    /// The factor that turns its estimate into a bound, from residuals that it was not fitted to.
    pub fn margin(&self) -> f64 {
        self.description.margin
    }

    /// A copy whose bound is at least `margin` times its estimate.
    fn with_margin(&self, margin: f64) -> Self {
        let mut copy = self.clone();
        copy.description.margin = margin.max(self.margin());
        copy
    }

    /// Whether both have the same weights.
    pub fn has_weights_of(&mut self, other: &mut Self) -> bool {
        self.network.parameters().values == other.network.parameters().values
    }

    /// Whether it has learned from live samples of this application.
    pub fn is_live(&self) -> bool {
        self.description.live
    }

    /// This model, applied to `target` of `app`. `queueing-gnn` transfers to any graph and target. GRAF's
    /// network needs the same services, and still predicts the target that it was trained on.
    pub fn applied_to(&mut self, app: &App, target: &Target) -> Result<Self, ModelError> {
        let mut description = self.description.clone();
        let names = || app.services.iter().map(|service| service.name.as_str());
        let has_same_services = description.service_names().eq(names());
        let network: Box<dyn Network> = if description.method == Method::QueueingGnn {
            description.load_range = description.load_range.filter(|_| has_same_services);
            description.live &= has_same_services;
            (description.profile, description.target) = (Profile::new(app), target.clone());
            let mut network = description.queueing_gnn(0)?;
            network.transfer_from(&self.description.profile, self.network.parameters());
            Box::new(network)
        } else {
            if !has_same_services {
                let found = listed(description.service_names());
                return Err(ModelError::OtherServices { found, wanted: listed(names()) });
            }
            let mut network = description.network(0)?;
            network.parameters().clone_from(self.network.parameters());
            network
        };
        Ok(Self { description, network, latencies: Vec::new() })
    }

    /// Takes each API to have `factors` times its recorded share of requests. GRAF's network sees
    /// the mix only in the services' loads.
    pub fn set_mix(&mut self, factors: &[f64]) {
        self.network.set_mix(factors);
    }

    /// The estimated latency.
    pub fn predict(&mut self, loads: &Loads) -> Millis {
        self.network.forward(&[loads], None, &mut self.latencies);
        Millis(self.latencies[0]).max(LEAST_LATENCY)
    }

    /// The slopes of the last estimate, in milliseconds, for each service.
    pub fn slopes(&mut self, slopes: &mut Vec<Slope>) {
        self.network.backward(&[1.0], None, slopes);
    }

    /// How well it predicts `samples`.
    pub fn evaluate(&mut self, samples: &Samples) -> Result<Evaluation, ModelError> {
        let rows = self.description.rows(samples)?;
        let predict = |row: &Row| (self.predict(&row.loads) + row.extra_cpu).max(LEAST_LATENCY);
        let predicted = rows.iter().map(predict).collect();
        let measured = samples.rows.iter().map(|row| row.latency).collect();
        Ok(Evaluation { predicted, measured, margin: self.margin() })
    }
}
