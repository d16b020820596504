//! `--usage`: a table of services, or the output of `kubectl top pods`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use tailfit_core::naming::{best_match, family};
use tailfit_core::prose::listed;
use tailfit_core::{App, Cores, Mebibytes, Millis, PodUsage, Rps, Service, Usage, Warning};
use tailfit_inputs::{Source, read_top, read_usage};

use crate::args::Pairs;

/// `kubectl top` rounds up to a millicore, and cannot tell idle CPU from that of calls.
const FAINT: Cores = Cores(0.005);

/// What the output of `kubectl top` needs beside it.
#[derive(Default)]
pub struct Circumstances {
    /// At the front door, while it was taken.
    pub rate: Option<Rps>,
    pub pairs: Pairs,
}

pub enum Given {
    Services(Vec<Usage>),
    Pods(Vec<PodUsage>, Rps, Pairs),
}

impl Given {
    pub fn read(
        source: &Source,
        Circumstances { rate, pairs }: Circumstances,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        // Standard input can be read only once.
        let source = Source::memory(source.to_string(), source.whole_text()?);
        let Some(mut pods) = read_top(&source)? else {
            return Ok(Self::Services(read_usage(&source, warnings)?));
        };
        let rate = rate.with_context(|| format!("{source}: kubectl top shows no requests; give their rate at that time with --usage-rps"))?;
        pods.retain(|it| {
            it.namespace
                .as_ref()
                .zip(pairs.namespace.as_ref())
                .is_none_or(|(own, wanted)| own == wanted)
        });
        Ok(Self::Pods(pods, rate, pairs))
    }

    pub fn by_service(self, app: &App, warnings: &mut Vec<Warning>) -> Result<Vec<Usage>> {
        let (pods, rate, pairs) = match self {
            Self::Services(rows) => return Ok(rows),
            Self::Pods(pods, rate, pairs) => (pods, rate, pairs),
        };
        let mut by_service: BTreeMap<usize, Vec<&PodUsage>> = BTreeMap::new();
        let mut others = BTreeSet::new();
        for it in &pods {
            match service_of(&it.pod, app, &pairs) {
                Some(id) => by_service.entry(id).or_default().push(it),
                None => drop(others.insert(family(&it.pod))),
            }
        }
        let services = listed(app.services.iter().map(|it| &it.name));
        ensure!(
            !by_service.is_empty(),
            "has no pod of {services}; pair them with --map SERVICE=WORKLOAD"
        );
        let (visits, mut rows, mut faint) = (app.visits(), Vec::new(), Vec::new());
        for (id, pods) in by_service.into_iter().filter(|(id, _)| visits[*id] > 0.0) {
            let (service, namespaces) = (
                app.services[id].name.clone(),
                BTreeSet::from_iter(pods.iter().flat_map(|it| &it.namespace)),
            );
            ensure!(
                namespaces.len() < 2,
                "has pods of {service} in {}; choose with --namespace",
                listed(namespaces)
            );
            let (cpu, calls): (Cores, Rps) =
                (pods.iter().map(|it| it.cpu).sum(), rate * visits[id]);
            let memory = pods.iter().map(|it| it.memory).reduce(Mebibytes::max);
            faint.extend((cpu / (pods.len() as f64) < FAINT).then(|| service.clone()));
            rows.push(Usage {
                service,
                cpu_per_call: Millis::from_seconds(cpu.0 / calls.0),
                rps: Some(calls),
                memory,
                ..Usage::default()
            });
        }
        let faint = (!faint.is_empty())
            .then(|| format!(" The pods of {} used too little to measure well.", listed(faint)));
        let others = (!others.is_empty()).then(|| {
            format!(" The pods of {} match no service, and are left out.", listed(others))
        });
        let message = format!(
            "The usage is one moment's, taken to be at {rate}, with all CPU put down to calls. If the load was another, give it with --usage-rps."
        );
        warnings.push(Warning::new(
            "usage-momentary",
            [Some(message), faint, others].into_iter().flatten().collect::<String>(),
        ));
        Ok(rows)
    }
}

/// By the longest start of its name that is a service's, so that `cart-db-0` is never `cart`.
fn service_of(pod: &str, app: &App, pairs: &Pairs) -> Option<usize> {
    let parts: Vec<&str> = pod.split('-').collect();
    // A StatefulSet adds a number to its own name, and any other owner two parts at most.
    let is_numbered = parts.last().is_some_and(|it| it.len() < 5 && it.parse::<u32>().is_ok());
    let added = if is_numbered { 1 } else { 2 };
    let fewest = family(pod).split('-').count().max(parts.len().saturating_sub(added));
    (fewest..=parts.len()).rev().find_map(|count| {
        let stem = parts[..count].join("-");
        let paired =
            pairs.map.iter().find(|(_, workload)| workload.rsplit('/').next() == Some(&stem));
        let (name, all) = (paired.map_or(&stem, |(service, _)| service), || app.services.iter());
        let is_alike =
            |it: &Service| best_match(&it.name, [(0, name.as_str())].into_iter()).is_some();
        let only =
            || all().position(is_alike).filter(|_| all().filter(|it| is_alike(it)).count() == 1);
        all().position(|it| it.name == *name).or_else(only)
    })
}
