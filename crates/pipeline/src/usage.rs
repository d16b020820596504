//! Reads measured CPU use: a table of services, or the output of `kubectl top pods`.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::matching::Matcher;
use tailfit_core::naming::owner_of;
use tailfit_core::prose::listed;
use tailfit_core::{
    App, Cores, Deployed, Mebibytes, Millis, PodUsage, Rps, ServiceId, Usage, Warning,
};
use tailfit_inputs::{Source, read_top, read_usage};

use crate::error::{Error, Result};
use crate::renaming::Renaming;
use crate::{Diagnostic, Input, UsageRate};

/// `kubectl top` rounds up to a millicore, and cannot tell idle CPU from that of calls.
const LEAST_MEASURABLE: Cores = Cores(0.005);
/// The containers that are never the service, whatever the manifests show.
const PROXIES: [&str; 3] = ["istio-proxy", "linkerd-proxy", "POD"];

pub enum UsageFile {
    Services(Vec<Usage>),
    Top { pods: Vec<PodUsage>, rate: Rps, is_rate_assumed: bool, is_namespace_chosen: bool },
}

/// What the output of `kubectl top` shows beside the usage. It is empty for a table of services.
#[derive(Default)]
pub struct TopSummary {
    /// Whether the rate at that time is only assumed.
    pub lacks_rate: bool,
    /// How many pods each service had.
    pub pods: BTreeMap<ServiceId, u32>,
    /// The services that used too little to measure well.
    pub too_low: Vec<ServiceId>,
}

impl UsageFile {
    pub fn read(
        source: &Source,
        rate: UsageRate,
        namespace: Option<&str>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        // Standard input can be read only once.
        let source = Source::memory(source.to_string(), source.whole_text()?);
        let Some(mut pods) = read_top(&source)? else {
            return Ok(Self::Services(read_usage(&source, warnings)?));
        };
        let is_rate_assumed = rate.given.is_none();
        let rate = rate.given.or(rate.planned).ok_or(Error::NoUsageRate);
        let rate = rate.map_err(Error::in_file(source))?;
        pods.retain(|it| {
            it.namespace.as_deref().zip(namespace).is_none_or(|(own, wanted)| own == wanted)
        });
        // metrics-server lists a pod that it has not measured yet as using nothing.
        pods.retain(|it| it.memory > Mebibytes::ZERO || it.cpu > Cores::ZERO);
        Ok(Self::Top { pods, rate, is_rate_assumed, is_namespace_chosen: namespace.is_some() })
    }

    pub fn by_service(
        self,
        app: &App,
        matcher: Matcher<'_>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<(Vec<Usage>, TopSummary)> {
        let mut summary = TopSummary::default();
        let (pods, rate, is_chosen) = match self {
            Self::Services(rows) => {
                return Ok((Renaming::new(&app.services, matcher).usage(rows), summary));
            }
            Self::Top { pods, rate, is_rate_assumed, is_namespace_chosen } => {
                summary.lacks_rate = is_rate_assumed;
                (pods, rate, is_namespace_chosen)
            }
        };
        let (by_service, others) = group(&pods, app, matcher)?;
        let (served, mut rows) = (app.served_calls(), Vec::new());
        for (id, lines) in by_service.into_iter().filter(|(id, _)| served[*id] > 0.0) {
            let service = app.services[id].name.clone();
            let namespaces = BTreeSet::from_iter(lines.iter().flat_map(|it| &it.namespace));
            if namespaces.len() > 1 {
                let namespaces = listed(namespaces);
                return Err(Error::PodsInSeveralNamespaces { service, namespaces });
            }
            let traced = app.services[id].namespace.as_ref();
            if let Some((&listed, traced)) = namespaces.first().zip(traced) {
                let is_stated =
                    matcher.workloads.iter().any(|it| it.namespace.as_ref() == Some(listed));
                if listed != traced && !is_chosen && !is_stated {
                    let (listed, traced) = (listed.clone(), traced.clone());
                    return Err(Error::PodsInOtherNamespace { service, listed, traced });
                }
            }
            // The file may hold several outputs. A pod counts by the share of them that list it.
            let outputs = lines.iter().map(|it| it.readings).max().unwrap_or(1) as f64;
            let presence = |it: &PodUsage| it.readings as f64 / outputs;
            let cpu: Cores = lines.iter().map(|it| it.cpu * presence(it)).sum();
            let each_pod = || lines.chunk_by(|a, b| a.pod == b.pod);
            let count = each_pod().map(|own| presence(own[0])).sum::<f64>().round().max(1.0);
            summary.pods.insert(id, count as u32);
            summary.too_low.extend((cpu / count < LEAST_MEASURABLE).then_some(id));
            let calls = rate * served[id];
            let memory = each_pod().map(|own| own.iter().map(|it| it.memory).sum());
            rows.push(Usage {
                service,
                cpu_per_call: Millis::from_seconds(cpu.0 / calls.0),
                rps: Some(calls),
                memory: memory.reduce(Mebibytes::max),
                ..Usage::default()
            });
        }
        let too_low = listed(summary.too_low.iter().map(|id| &app.services[*id].name));
        let mut cause = format!(
            "The usage is from one moment, at {rate}, and all CPU is counted as the cost of calls."
        );
        if !too_low.is_empty() {
            cause += &format!(" The pods of {too_low} used too little to measure well.");
        }
        if !others.is_empty() {
            cause +=
                &format!(" The pods of {} match no service, and are left out.", listed(others));
        }
        let advice = "The rate is assumed: give the real one with {}.";
        let remedy = summary.lacks_rate.then(|| Input::UsageRate.remedy(advice));
        diagnostics.push(Diagnostic { code: "usage-momentary", cause, remedy });
        Ok((rows, summary))
    }
}

type Grouped<'a> = (BTreeMap<ServiceId, Vec<&'a PodUsage>>, BTreeSet<&'a str>);

/// Groups the lines by service, without sidecars. Also gives the owners of pods that match no service.
fn group<'a>(pods: &'a [PodUsage], app: &App, stated: Matcher<'_>) -> Result<Grouped<'a>> {
    let workload_of =
        |matcher: Matcher<'_>, it: &PodUsage| matcher.pod(&it.pod, it.namespace.as_deref());
    // A pod that no manifest accounts for stands for a workload of its own name.
    let unstated = pods.iter().filter(|it| workload_of(stated, it).is_none());
    let owners = BTreeSet::from_iter(unstated.map(|it| (owner_of(&it.pod), &it.namespace)));
    let workload = |(name, namespace): (&str, &Option<String>)| Deployed {
        name: name.into(),
        namespace: namespace.clone(),
        ..Deployed::default()
    };
    let implied = Vec::from_iter(owners.into_iter().map(workload));
    let all = [stated.workloads, &implied].concat();
    let matcher = Matcher { workloads: &all, ..stated };
    let mut matched = stated.services(&app.services)?;
    let of_implied = Matcher { workloads: &implied, ..stated }.services(&app.services)?;
    for (own, more) in matched.iter_mut().zip(of_implied) {
        // Pods of another namespace than the manifest's are not this service's.
        let namespace = own.first().and_then(|at| all[*at].namespace.as_ref());
        let fits =
            |at: &usize| namespace.zip(all[*at].namespace.as_ref()).is_none_or(|(a, b)| a == b);
        own.extend(Vec::from_iter(more.iter().map(|at| at + stated.workloads.len()).filter(fits)));
    }

    let (mut by_service, mut others): Grouped<'a> = Default::default();
    for line in pods {
        let at = workload_of(matcher, line);
        let is_sidecar = |name: &str| {
            let declared = at.into_iter().map(|at| &all[at]).filter(|it| !it.main_is_guessed);
            PROXIES.contains(&name)
                || declared.flat_map(|it| &it.pod.sidecars).any(|it| it.name == name)
        };
        match at.and_then(|at| matched.iter().position(|own| own.contains(&at))) {
            Some(_) if line.container.as_deref().is_some_and(is_sidecar) => {}
            Some(id) => by_service.entry(id).or_default().push(line),
            None => drop(others.insert(owner_of(&line.pod))),
        }
    }
    if by_service.is_empty() {
        return Err(Error::NoPodMatches {
            services: listed(app.services.iter().map(|it| &it.name)),
            namespaces: listed(BTreeSet::from_iter(pods.iter().flat_map(|it| &it.namespace))),
        });
    }
    Ok((by_service, others))
}
