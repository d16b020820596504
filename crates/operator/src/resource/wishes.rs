//! A spec that has been checked, in tailfit's own units.

use std::collections::BTreeMap;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailfit_core::naming::by_name;
use tailfit_core::{Cores, Millis, Objective};
use tailfit_inputs::{Source, quantity_of};
use tailfit_sources::prometheus::{PRODUCERS, Queries};

use super::spec::{Quantity, ServiceSpec};
use super::{Mode, Sources, Spec, WorkloadName};
use crate::cluster::namespace;
use crate::moment::minutes;

const USUAL_HISTORY: Millis = minutes(60.0);
const HISTORIES: [Millis; 2] = [minutes(1.0), minutes(30.0 * 1440.0)];

/// All that an objective asks.
#[derive(Clone, Debug)]
pub struct Wishes {
    /// What a model must answer.
    pub question: Question,
    /// The most that the services which are acted on may request together.
    pub max_cpu: Option<Cores>,
    /// Whether only replicas may change.
    pub keep_pod_size: bool,
    /// Whether each service keeps a pod more than it needs.
    pub spare_pod: bool,
    /// The services that the spec names.
    pub named: BTreeMap<String, Wish>,
    usual: Wish,
}

/// The part of a spec that a model depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// Where the services run.
    pub namespace: String,
    /// The service at which requests enter. A pool of functions has none.
    pub entry: String,
    /// As `--slo` takes them.
    pub objectives: Vec<String>,
    /// Where to look.
    pub sources: Sources,
    /// The workloads that are named, by service.
    pub workloads: BTreeMap<String, WorkloadName>,
}

/// What is asked for one service.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wish {
    /// How far tailfit may go.
    pub mode: Mode,
    /// Whether its HPA may be replaced.
    pub take_over: bool,
    /// The fewest and the most pods.
    pub replicas: [Option<u32>; 2],
    /// The smallest and the largest request.
    pub cpu: [Option<Cores>; 2],
}

impl Wishes {
    /// The error names the field and the cause.
    pub fn of(objective: &Value) -> Result<Self, String> {
        let spec =
            Spec::deserialize(&objective["spec"]).map_err(|error| format!("spec: {error}"))?;
        let usual = Wish { mode: spec.mode.unwrap_or_default(), ..Wish::default() };
        let wish = |(name, service): (&String, &ServiceSpec)| {
            let wish = Wish::of(service, usual.mode)
                .map_err(|cause| format!("spec.services.{name}: {cause}"))?;
            Ok((name.clone(), wish))
        };
        let workloads = spec
            .services
            .iter()
            .filter_map(|(name, it)| Some((name.clone(), it.workload.clone()?)));
        let question = Question {
            namespace: namespace(objective).into(),
            entry: spec.entry.trim().into(),
            objectives: spec.objectives,
            sources: spec.sources,
            workloads: workloads.collect(),
        };
        question.objectives()?;
        question.queries()?;
        question.history()?;
        Ok(Self {
            question,
            max_cpu: cores("maxCpu", &spec.max_cpu).map_err(|cause| format!("spec: {cause}"))?,
            keep_pod_size: spec.keep_pod_size.unwrap_or_default(),
            spare_pod: spec.spare_pod.unwrap_or_default(),
            named: spec.services.iter().map(wish).collect::<Result<_, String>>()?,
            usual,
        })
    }

    /// Whether any service has a mode other than `Recommend`.
    pub fn asks_to_act(&self) -> bool {
        self.named.values().chain([&self.usual]).any(|it| it.mode != Mode::Recommend)
    }

    /// What is asked for a service, whether or not the spec names it.
    pub fn for_service(&self, service: &str) -> Wish {
        by_name(&self.named, service).copied().unwrap_or(self.usual)
    }
}

impl Wish {
    fn of(service: &ServiceSpec, usual: Mode) -> Result<Self, String> {
        let replicas = [service.min_replicas, service.max_replicas];
        let cpu = [cores("minCpu", &service.min_cpu)?, cores("maxCpu", &service.max_cpu)?];
        match (replicas, cpu) {
            ([Some(0), _] | [_, Some(0)], _) => {
                Err("minReplicas and maxReplicas must be at least 1".into())
            }
            ([Some(min), Some(max)], _) if min > max => {
                Err(format!("minReplicas ({min}) is above maxReplicas ({max})"))
            }
            (_, [Some(min), Some(max)]) if min > max => {
                Err(format!("minCpu ({min}) is above maxCpu ({max})"))
            }
            _ if !service.workload.iter().all(WorkloadName::has_sound_version) => {
                Err("workload.apiVersion must be like apps/v1".into())
            }
            _ => Ok(Self {
                mode: service.mode.unwrap_or(usual),
                take_over: service.take_over.unwrap_or_default(),
                replicas,
                cpu,
            }),
        }
    }
}

pub(crate) fn cores(field: &str, quantity: &Option<Quantity>) -> Result<Option<Cores>, String> {
    let read = |Quantity(value): &Quantity| {
        let amount = quantity_of(value).filter(|amount| (0.001..1e6).contains(amount));
        let cores = amount.map(|amount| Cores::from_millicores(Cores(amount).millicores()));
        cores.ok_or_else(|| format!("{field} is {value}, not CPU such as 500m or 2"))
    };
    quantity.as_ref().map(read).transpose()
}

impl Question {
    /// Each objective.
    pub fn objectives(&self) -> Result<Vec<Objective>, String> {
        let read = |(at, text): (usize, &String)| {
            text.parse().map_err(|error| format!("spec.objectives[{at}]: {error}"))
        };
        match self.objectives.is_empty() {
            true => Err("spec.objectives: needs one, such as p95=300ms".into()),
            false => self.objectives.iter().enumerate().map(read).collect(),
        }
    }

    pub(crate) fn queries(&self) -> Result<Queries, String> {
        let read = |text: &str| Queries::read(&Source::memory("spec.sources.queries", text));
        let own = self.sources.queries.as_deref().map(read).transpose();
        let mut queries = own.map_err(|error| error.to_string())?.unwrap_or_default();
        queries.producer.clone_from(&self.sources.metrics);
        match queries.producer.as_deref().filter(|it| !PRODUCERS.contains(it)) {
            Some(unknown) => Err(format!(
                "spec.sources.metrics: {unknown:?} is not one of {}",
                PRODUCERS.join(", ")
            )),
            None => Ok(queries),
        }
    }

    pub(crate) fn history(&self) -> Result<Millis, String> {
        let Some(text) = &self.sources.history else { return Ok(USUAL_HISTORY) };
        let time =
            text.parse::<Span>().and_then(|it| it.to_duration(SpanRelativeTo::days_are_24_hours()));
        let time = time.ok().map(|it| Millis::from_seconds(it.as_secs_f64()));
        time.filter(|it| (HISTORIES[0]..=HISTORIES[1]).contains(it))
            .ok_or_else(|| format!("spec.sources.history: {text:?} is not a time from 1m to 30d"))
    }

    /// Services and the names of their workloads.
    pub(crate) fn pairs(&self) -> Vec<(String, String)> {
        self.workloads.iter().map(|(service, it)| (service.clone(), it.name.clone())).collect()
    }
}
