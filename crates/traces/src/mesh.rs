//! Folds the spans of a mesh's sidecar into those that the SDK in the same pod recorded.

use std::collections::BTreeMap;

use tailfit_core::{Name, Names, Proxy, Span, SpanKind};

use crate::forest::Forest;

/// Returns each sidecar's name with that of its service, where the two differ.
pub(crate) fn fold(forest: &mut Forest, services: &mut Names) -> BTreeMap<Name, Name> {
    let mut folded = BTreeMap::new();
    let mut pending = forest.roots.clone();
    while let Some(index) = pending.pop() {
        // An orphan's real parent was lost, and may be of any service.
        if let [inner] = forest.nodes[index].children[..]
            && !forest.nodes[inner].orphan
        {
            let (outer, sdk) = (forest.nodes[index].span, forest.nodes[inner].span);
            if outer.is_server() && sdk.is_server() && is_sidecar_of(&outer, &sdk, services) {
                // The outer span stays, since it includes the queue before the SDK's span starts.
                folded.insert(outer.service, sdk.service);
                forest.nodes[index].span = joined(&outer, &sdk, services);
                let span = &mut forest.nodes[inner].span;
                (span.kind, span.shared) = (SpanKind::Internal, false);
            }
        }
        for at in 0..forest.nodes[index].children.len() {
            let (sdk, inner) = (forest.nodes[index].span, forest.nodes[index].children[at]);
            let outbound = forest.nodes[inner].span;
            let is_call = !forest.nodes[inner].orphan && outbound.kind == SpanKind::Client;
            if is_call && is_sidecar_of(&outbound, &sdk, services) {
                folded.insert(outbound.service, sdk.service);
                forest.nodes[inner].span.service = sdk.service;
                // Two client spans around one call: the time between them counts as network time.
                if let ([callee], SpanKind::Client) = (&forest.nodes[inner].children[..], sdk.kind)
                {
                    forest.nodes[index].children[at] = *callee;
                }
            }
        }
        pending.extend(&forest.nodes[index].children);
    }
    folded.retain(|sidecar, service| sidecar != service);
    // An SDK may leave out some of the calls that its sidecar records.
    for span in forest.nodes.iter_mut().map(|node| &mut node.span) {
        span.service = folded.get(&span.service).copied().unwrap_or(span.service);
    }
    folded
}

/// Istio names a sidecar SERVICE.NAMESPACE.
fn namespace_suffix<'a>(sidecar: &Span, sdk: &Span, services: &'a Names) -> Option<&'a str> {
    let (name, namespace) = services.text(sidecar.service).rsplit_once('.')?;
    (name == &**services.text(sdk.service)).then_some(namespace)
}

fn is_sidecar_of(sidecar: &Span, sdk: &Span, services: &Names) -> bool {
    let is_same_pod = sidecar.workload == sdk.workload
        || [sidecar, sdk].iter().any(|it| it.workload == Name::default());
    is_same_pod
        && sdk.hints.proxy.is_none()
        && (sidecar.hints.proxy == Some(Proxy::Sidecar)
            || sidecar.service != sdk.service && namespace_suffix(sidecar, sdk, services).is_some())
}

/// One span with the sidecar's parent and times, and the SDK's service, operation and attributes.
fn joined(sidecar: &Span, sdk: &Span, services: &mut Names) -> Span {
    let mut span = Span {
        service: sdk.service,
        operation: sdk.operation,
        instance: sdk.instance,
        hints: sdk.hints,
        failed: sidecar.failed || sdk.failed,
        sampled: sidecar.sampled.or(sdk.sampled),
        ..*sidecar
    };
    span.hints.agent = sdk.hints.agent.or(sidecar.hints.agent);
    span.hints.is_stream |= sidecar.hints.is_stream;
    span.hints.has_logical_namespace = sidecar.hints.has_logical_namespace;
    let suffix = namespace_suffix(sidecar, sdk, services).map(str::to_owned);
    if let Some(namespace) = suffix.filter(|_| sidecar.namespace == Name::default()) {
        span.namespace = services.intern(&namespace);
    }
    span
}
