//! The sampled traces as repaired trees, with their services and the classes of their roots.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tailfit_core::prose::listed;
use tailfit_core::{Name, Names, Nanos, Service, ServiceId, Span, Visit, Warning};

use crate::forest::Forest;
use crate::roots::{self, Classes};
use crate::span_names::SpanNames;
use crate::throttling::{Pause, PauseLog, Stall, Throttling};
use crate::visits::VisitBuilder;
use crate::{ReadOptions, mesh, namespaces, proxies};

pub(crate) struct Trees {
    pub forest: Forest,
    pub classes: Classes,
    pub services: Vec<Service>,
    pub names: SpanNames,
    /// What was folded, renamed or left out.
    pub warnings: Vec<Warning>,
    service_ids: FxHashMap<Name, ServiceId>,
    /// When the recording began.
    origin: Nanos,
}

impl Trees {
    /// Builds the trees, and logs their pauses for the detection of throttling.
    pub fn build(
        traces: impl Iterator<Item = Vec<Span>>,
        mut names: SpanNames,
        options: &ReadOptions<'_>,
    ) -> Result<(Self, PauseLog), String> {
        let mut forest = Forest::new(traces);
        let mut warnings = fold_proxies(&mut forest, &mut names.services);
        warnings.extend(namespaces::separate(&mut forest, &mut names.services, options.namespace));
        let probe_paths = probe_paths(&forest, &names.services, options);
        let classes = roots::classify(&mut forest, &names, options, &probe_paths)?;
        let (ids, services): (Vec<Name>, _) =
            services(&forest, &names.services).into_iter().unzip();
        let starts = forest.roots.iter().map(|&root| forest.nodes[root].span.start);
        let origin = starts.min().unwrap_or_default();
        let service_ids = ids.into_iter().zip(0..).collect();
        let trees = Self { forest, classes, services, names, warnings, service_ids, origin };
        let mut pauses = PauseLog::default();
        for &root in &trees.forest.roots {
            trees.visit(root, &mut |pause| {
                pauses.add(pause);
                None
            });
        }
        Ok((trees, pauses))
    }

    /// Each root's visit, with its stalls marked.
    pub fn visits(&self, throttling: &Throttling) -> Vec<Visit> {
        let visit = |&root: &usize| self.visit(root, &mut |pause| throttling.stall(&pause));
        self.forest.roots.par_iter().map(visit).collect()
    }

    /// The service of a span that some root reaches.
    pub fn service_id(&self, span: &Span) -> ServiceId {
        self.service_ids[&span.service]
    }

    fn visit(&self, root: usize, stall_in: &mut dyn FnMut(Pause) -> Option<Stall>) -> Visit {
        let Self { forest, service_ids, names, .. } = self;
        let (operations, origin) = (&names.operations, self.origin);
        VisitBuilder { forest, operations, service_ids, origin, stall_in }.visit(root)
    }
}

fn fold_proxies(forest: &mut Forest, names: &mut Names) -> Vec<Warning> {
    let (removed, joined) = (proxies::remove(forest, names), mesh::fold(forest, names));
    let removed = listed(removed.iter().map(|proxy| names.text(*proxy)));
    let joined = joined.iter().map(|(from, to)| (names.text(*from), names.text(*to)));
    let joined = listed(joined.map(|(from, to)| format!("{from} into {to}")));
    let messages = [
        (!removed.is_empty())
            .then(|| format!("Treated {removed} as a proxy, so its time counts as network time.")),
        (!joined.is_empty())
            .then(|| format!("Merged each mesh sidecar's spans into its service's: {joined}.")),
    ];
    messages.into_iter().flatten().map(|message| Warning::new("proxy-folded", message)).collect()
}

/// The services that have workloads, each with the paths of its probes.
fn probe_paths(
    forest: &Forest,
    names: &Names,
    options: &ReadOptions<'_>,
) -> BTreeMap<Name, Vec<String>> {
    if options.matcher.workloads.is_empty() {
        return BTreeMap::new();
    }
    let (ids, services): (Vec<Name>, Vec<Service>) = services(forest, names).into_iter().unzip();
    // Errors are ignored here, and reported when the services are bound to workloads.
    let matched = options.matcher.services(&services).unwrap_or_default();
    let paths = |own: Vec<usize>| {
        own.iter().flat_map(|at| options.matcher.workloads[*at].probe_paths.clone()).collect()
    };
    let paired = ids.into_iter().zip(matched).filter(|(_, own)| !own.is_empty());
    paired.map(|(id, own)| (id, paths(own))).collect()
}

/// The services that requests reach, in order of name.
fn services(forest: &Forest, names: &Names) -> Vec<(Name, Service)> {
    let mut reached: BTreeMap<Name, (Name, BTreeSet<Name>)> = BTreeMap::new();
    for span in forest.below(&forest.roots).map(|at| &forest.nodes[at].span) {
        let (namespace, workloads) = reached.entry(span.service).or_default();
        if !span.hints.has_logical_namespace {
            *namespace = span.namespace.max(*namespace);
        }
        workloads.insert(span.workload);
    }
    let stated = |name: Name| (name != Name::default()).then(|| names.text(name).to_string());
    let service = |(name, (namespace, workloads)): (Name, (Name, BTreeSet<Name>))| {
        let workloads =
            Vec::from_iter(BTreeSet::from_iter(workloads.into_iter().filter_map(stated)));
        let named = Service::named(&**names.text(name));
        (name, Service { namespace: stated(namespace), workloads, ..named })
    };
    let mut services: Vec<(Name, Service)> = reached.into_iter().map(service).collect();
    services.sort_by(|a, b| a.1.name.cmp(&b.1.name));
    services
}
