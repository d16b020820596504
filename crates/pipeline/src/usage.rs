//! `--usage`: a table of services, or the output of `kubectl top pods`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use tailfit_core::matching::Matcher;
use tailfit_core::naming::owner_of;
use tailfit_core::prose::listed;
use tailfit_core::{
    App, Cores, Deployed, Mebibytes, Millis, PodUsage, Rps, ServiceId, Usage, Warning,
};
use tailfit_inputs::{Source, read_top, read_usage};

use crate::renaming::Renaming;

/// `kubectl top` rounds up to a millicore, and cannot tell idle CPU from that of calls.
const FAINT: Cores = Cores(0.005);
/// The containers that are never the service, whatever the manifests show.
const PROXIES: [&str; 3] = ["istio-proxy", "linkerd-proxy", "POD"];

/// The front door's rate while `kubectl top` ran.
#[derive(Clone, Copy, Default)]
pub struct UsageRate {
    /// `--usage-rps`.
    pub given: Option<Rps>,
    /// `--rps`, which stands in for it in all but a patch.
    pub planned: Option<Rps>,
}

pub enum Given {
    Services(Vec<Usage>),
    /// With whether the user has chosen their namespace.
    Pods(Vec<PodUsage>, UsageRate, bool),
}

/// What the output of `kubectl top` shows beside the usage.
#[derive(Default)]
pub struct Snapshot {
    /// Whether the rate at that time is only assumed.
    pub lacks_rate: bool,
    /// How many pods each service had.
    pub pods: BTreeMap<ServiceId, u32>,
    /// The services that used too little to measure well.
    pub faint: Vec<ServiceId>,
}

impl Given {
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
        rate.at_the_time().with_context(|| source.to_string())?;
        pods.retain(|it| {
            it.namespace.as_deref().zip(namespace).is_none_or(|(own, wanted)| own == wanted)
        });
        // metrics-server lists a pod that it has not measured yet as using nothing.
        pods.retain(|it| it.memory > Mebibytes::ZERO || it.cpu > Cores::ZERO);
        Ok(Self::Pods(pods, rate, namespace.is_some()))
    }

    pub fn by_service(
        self,
        app: &App,
        matcher: Matcher<'_>,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Vec<Usage>, Snapshot)> {
        let (pods, rate, is_chosen) = match self {
            Self::Services(rows) => {
                return Ok((
                    Renaming::new(&app.services, matcher).usage(rows),
                    Snapshot::default(),
                ));
            }
            Self::Pods(pods, rate, is_chosen) => (pods, rate, is_chosen),
        };
        let (by_service, others) = group(&pods, app, matcher)?;
        let mut snapshot = Snapshot { lacks_rate: rate.given.is_none(), ..Snapshot::default() };
        let (rate, served, mut rows) = (rate.at_the_time()?, app.served_calls(), Vec::new());
        for (id, lines) in by_service.into_iter().filter(|(id, _)| served[*id] > 0.0) {
            let service = app.services[id].name.clone();
            let namespaces = BTreeSet::from_iter(lines.iter().flat_map(|it| &it.namespace));
            ensure!(
                namespaces.len() < 2,
                "has pods of {service} in {}; choose with --namespace",
                listed(namespaces)
            );
            if let Some((&listed, traced)) =
                namespaces.first().zip(app.services[id].namespace.as_ref())
            {
                let is_stated =
                    matcher.workloads.iter().any(|it| it.namespace.as_ref() == Some(listed));
                ensure!(
                    listed == traced || is_chosen || is_stated,
                    "has the pods of {service} in {listed}, but its traces are from {traced}; if that is meant, give --namespace {listed}"
                );
            }
            // A pod that only some of several outputs list counts only for those.
            let outputs = lines.iter().map(|it| it.readings).max().unwrap_or(1) as f64;
            let presence = |it: &PodUsage| it.readings as f64 / outputs;
            let cpu: Cores = lines.iter().map(|it| it.cpu * presence(it)).sum();
            let each_pod = || lines.chunk_by(|a, b| a.pod == b.pod);
            let count = each_pod().map(|own| presence(own[0])).sum::<f64>().round().max(1.0);
            snapshot.pods.insert(id, count as u32);
            snapshot.faint.extend((cpu / count < FAINT).then_some(id));
            let calls = rate * served[id];
            rows.push(Usage {
                service,
                cpu_per_call: Millis::from_seconds(cpu.0 / calls.0),
                rps: Some(calls),
                memory: each_pod()
                    .map(|own| own.iter().map(|it| it.memory).sum())
                    .reduce(Mebibytes::max),
                ..Usage::default()
            });
        }
        let faint = listed(snapshot.faint.iter().map(|id| &app.services[*id].name));
        let message = [
            Some(format!("The usage is one moment's, at {rate}, with all CPU put down to calls.")),
            snapshot
                .lacks_rate
                .then(|| "That rate is assumed: give the real one with --usage-rps.".into()),
            (!faint.is_empty())
                .then(|| format!("The pods of {faint} used too little to measure well.")),
            (!others.is_empty()).then(|| {
                format!("The pods of {} match no service, and are left out.", listed(others))
            }),
        ];
        warnings.push(Warning::new(
            "usage-momentary",
            Vec::from_iter(message.into_iter().flatten()).join(" "),
        ));
        Ok((rows, snapshot))
    }
}

impl UsageRate {
    fn at_the_time(self) -> Result<Rps> {
        let advice = "kubectl top shows no requests; give their rate at that time with --usage-rps";
        self.given.or(self.planned).context(advice)
    }
}

type Grouped<'a> = (BTreeMap<ServiceId, Vec<&'a PodUsage>>, BTreeSet<&'a str>);

/// Each service's lines without its sidecars', and the owners of the pods that are no service's.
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
    let namespaces = listed(BTreeSet::from_iter(pods.iter().flat_map(|it| &it.namespace)));
    let check = if namespaces.is_empty() {
        namespaces
    } else {
        format!("check that {namespaces} is the right namespace, or ")
    };
    ensure!(
        !by_service.is_empty(),
        "has no pod of {}; {check}pair them with --map SERVICE=WORKLOAD",
        listed(app.services.iter().map(|it| &it.name))
    );
    Ok((by_service, others))
}
