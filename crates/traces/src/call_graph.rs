//! Summaries of an application's call trees: who calls whom, and who was throttled.

use std::collections::BTreeMap;

use tailfit_core::{App, Millis, ServiceId, Step};

/// Calls from one service to another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Edge {
    /// The caller.
    pub from: ServiceId,
    /// The callee.
    pub to: ServiceId,
    /// Calls for each front-door request.
    pub calls: f64,
    /// Whether the caller waits for any of them.
    pub awaited: bool,
    /// The mean time that they spent in a queue.
    pub queued: Millis,
}

/// The edges between different services, in order of their names.
pub fn edges(app: &App) -> Vec<Edge> {
    let mut edges: BTreeMap<(ServiceId, ServiceId), Edge> = BTreeMap::new();
    for (weight, root) in app.trees() {
        root.walk(&mut |visit| {
            visit.own_steps(&mut |step| {
                let (to, queued) = match step {
                    Step::Call(call) => (call.visit.service, None),
                    Step::Detached(sent) if !sent.orphan => (sent.visit.service, Some(sent.queued)),
                    _ => return,
                };
                let from = visit.service;
                let edge = edges.entry((from, to)).or_insert(Edge { from, to, ..Edge::default() });
                edge.calls += weight;
                edge.awaited |= queued.is_none();
                edge.queued += queued.unwrap_or_default() * weight;
            });
        });
    }
    let between_services = edges.into_values().filter(|edge| edge.from != edge.to);
    between_services.map(|edge| Edge { queued: edge.queued / edge.calls, ..edge }).collect()
}

/// How much one service was throttled in the traces.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stalled {
    /// The recorded calls to it.
    pub calls: usize,
    /// The stalls found.
    pub stalls: usize,
    /// Their time together.
    pub total: Millis,
}

/// The throttling of each service.
pub fn stalled(app: &App) -> Vec<Stalled> {
    let mut services = vec![Stalled::default(); app.services.len()];
    for (_, root) in app.trees() {
        root.walk(&mut |visit| {
            services[visit.service].calls += 1;
            visit.own_steps(&mut |step| {
                let (service, stall) = match step {
                    Step::Work(work) => (work.stalled_by.unwrap_or(visit.service), work.stall),
                    Step::Call(call) => (call.visit.service, call.stall),
                    _ => return,
                };
                services[service].stalls += usize::from(stall > Millis::ZERO);
                services[service].total += stall;
            });
        });
    }
    services
}
