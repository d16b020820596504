//! Keeps apart the services of one name that run in different namespaces.

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::prose::listed;
use tailfit_core::{Name, Names, Warning};

use crate::forest::Forest;

/// Leaves out the traces that pass through other namespaces and not through `wanted`. A name that
/// is then still in several becomes NAME.NAMESPACE, except in `wanted`.
pub(crate) fn separate(
    forest: &mut Forest,
    names: &mut Names,
    wanted: Option<&str>,
) -> Vec<Warning> {
    fill_in_namespaces(forest);
    let stated = |forest: &Forest, roots: &[usize]| -> BTreeSet<Name> {
        let all = forest.below(roots).map(|at| forest.nodes[at].span.namespace);
        all.filter(|it| *it != Name::default()).collect()
    };
    let all = stated(forest, &forest.roots);
    let wanted = wanted.and_then(|it| names.find(it)).filter(|it| all.contains(it));
    let mut warnings = Vec::new();
    if let Some(wanted) = wanted {
        let (before, mut others) = (forest.roots.len(), BTreeSet::new());
        let mut roots = std::mem::take(&mut forest.roots);
        roots.retain(|root| {
            let own = stated(forest, &[*root]);
            // `service.namespace` may name a team, so it is not enough to leave a trace out.
            let is_real = |at: usize| {
                let span = &forest.nodes[at].span;
                span.namespace != Name::default() && !span.hints.has_logical_namespace
            };
            let is_elsewhere = !own.is_empty()
                && !own.contains(&wanted)
                && (forest.below(&[*root]).any(is_real) || is_logical(forest, wanted));
            others.extend(own.into_iter().filter(|_| is_elsewhere));
            !is_elsewhere
        });
        forest.roots = roots;
        let message = format!(
            "Left out {} of the {before} traces, which are from {} and do not reach the namespace {}.",
            before - forest.roots.len(),
            listed(others.iter().map(|it| names.text(*it))),
            names.text(wanted)
        );
        warnings.extend((!others.is_empty()).then(|| Warning::new("namespaces-apart", message)));
    }
    warnings.extend(qualify(forest, names, wanted));
    warnings
}

fn is_logical(forest: &Forest, namespace: Name) -> bool {
    let first = forest.nodes.iter().find(|it| it.span.namespace == namespace);
    first.is_some_and(|it| it.span.hints.has_logical_namespace)
}

/// Gives all spans of a visit one namespace, and gives spans without one the namespace of their
/// service. Kubernetes' namespace wins over OpenTelemetry's.
fn fill_in_namespaces(forest: &mut Forest) {
    let is_unsure = |span: &tailfit_core::Span| {
        span.namespace == Name::default() || span.hints.has_logical_namespace
    };
    let mut real: BTreeMap<Name, BTreeSet<Name>> = BTreeMap::new();
    for index in Vec::from_iter(forest.below(&forest.roots)) {
        let parent = forest.nodes[index].span;
        if is_unsure(&parent) {
            continue;
        }
        real.entry(parent.service).or_default().insert(parent.namespace);
        for child in forest.nodes[index].children.clone() {
            let span = &mut forest.nodes[child].span;
            if span.service == parent.service && !span.is_server() && is_unsure(span) {
                (span.namespace, span.hints.has_logical_namespace) = (parent.namespace, false);
            }
        }
    }
    for span in forest.nodes.iter_mut().map(|node| &mut node.span).filter(|it| is_unsure(it)) {
        let single = real.get(&span.service).filter(|it| it.len() == 1);
        if let Some(only) = single.and_then(BTreeSet::first) {
            (span.namespace, span.hints.has_logical_namespace) = (*only, false);
        }
    }
}

fn qualify(forest: &mut Forest, names: &mut Names, wanted: Option<Name>) -> Option<Warning> {
    let mut by_service: BTreeMap<Name, BTreeSet<Name>> = BTreeMap::new();
    for span in forest.below(&forest.roots).map(|at| &forest.nodes[at].span) {
        if span.namespace != Name::default() {
            by_service.entry(span.service).or_default().insert(span.namespace);
        }
    }
    by_service.retain(|_, namespaces| namespaces.len() > 1);
    let mut renamed = BTreeMap::new();
    for (service, namespaces) in &by_service {
        for namespace in namespaces.iter().filter(|it| Some(**it) != wanted) {
            let name = format!("{}.{}", names.text(*service), names.text(*namespace));
            renamed.insert((*service, *namespace), names.intern(&name));
        }
    }
    for span in forest.nodes.iter_mut().map(|node| &mut node.span) {
        // Only the namespace tells these services apart, so treat even a logical one as real.
        span.hints.has_logical_namespace &= !by_service.contains_key(&span.service);
        span.service =
            renamed.get(&(span.service, span.namespace)).copied().unwrap_or(span.service);
    }
    let message = format!(
        "Services with the same name run in several namespaces, so tailfit calls them {}. To use only one namespace, give --namespace.",
        listed(renamed.values().map(|it| names.text(*it)))
    );
    (!renamed.is_empty()).then(|| Warning::new("namespaces-apart", message))
}
