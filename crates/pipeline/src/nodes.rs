//! The nodes that a twin runs on, and which pods count on bursting there.

use tailfit_core::naming::by_name;
use tailfit_core::prose::counted;
use tailfit_core::{Allocation, App, Cores, Nodes};
use tailfit_report::figures::percent;
use tailfit_services::System;
use tailfit_services::bindings::Bindings;

use crate::{Calibrated, Diagnostic, NodeOptions};

/// Requests that are freed let other pods in, so measured nodes are taken to become this busy.
const LEAST_MEASURED_LOAD: f64 = 0.7;
/// On nodes that are measured to be busier than this, no pod counts on bursting.
const MOST_MEASURED_LOAD: f64 = 0.9;
/// A replay's nodes, if nothing is known of them. Busier ones would give today's HPAs misses that they
/// may not have.
const ASSUMED: Nodes = Nodes { cores: Nodes::USUAL_CORES, load: 0.5, count: None };

fn can_any_burst(bindings: &Bindings) -> bool {
    bindings.services.iter().flatten().any(|it| it.today.can_burst())
}

/// Whether the pods fit on `count` nodes that each have `room`, if the largest is placed first.
fn fits(allocation: &Allocation, count: u32, room: Cores) -> bool {
    let each =
        allocation.iter().flat_map(|(_, it)| (0..it.replicas).map(|_| it.request.millicores()));
    let mut requests = Vec::from_iter(each);
    requests.sort_unstable();
    let mut rooms = vec![room.millicores(); count as usize];
    requests.into_iter().rev().all(|request| {
        let node = rooms.iter_mut().find(|room| **room >= request);
        node.map(|room| *room -= request).is_some()
    })
}

impl Calibrated {
    /// A warning if the nodes that the user has counted cannot hold `allocation`.
    pub fn too_few_nodes(&self, allocation: &Allocation) -> Option<Diagnostic> {
        let nodes = self.node_options.stated?;
        let (count, room) = (nodes.count?, nodes.size() - nodes.taken());
        let message = format!(
            "These pods request {:.2} cores, and do not fit on {} where other workloads leave {:.2} free on each. The simulation made room for them. In a cluster that cannot grow, some would stay Pending.",
            allocation.total().0,
            counted(count as usize, "node"),
            room.0,
        );
        (!fits(allocation, count, room)).then(|| Diagnostic::new("nodes-too-few", message))
    }

    fn measured_nodes(&self) -> Option<Nodes> {
        let measured = self.traffic.as_ref()?.nodes?;
        Some(Nodes { load: measured.load.max(LEAST_MEASURED_LOAD), ..measured })
    }

    /// The nodes for pods of which some `burst`, or none do. The traces already hold what measured nodes
    /// cost a pod that keeps to its request.
    pub(crate) fn nodes(&self, burst: bool) -> Option<Nodes> {
        self.node_options.stated.or(self.measured_nodes().filter(|_| burst))
    }

    /// The twin that plans and the operator size on.
    pub(crate) fn system(&self, bindings: &Bindings) -> System {
        let burst = self.has_room_to_burst() && can_any_burst(bindings);
        self.system_on(self.nodes(burst), bindings)
    }

    /// The same for a replay, in which a rival's pods burst whether or not tailfit counts on that.
    pub(crate) fn replayed_system(&self, bindings: &Bindings) -> System {
        let burst = can_any_burst(bindings);
        self.system_on(self.nodes(burst).or(burst.then_some(ASSUMED)), bindings)
    }

    fn has_room_to_burst(&self) -> bool {
        let NodeOptions { stated, no_bursting } = self.node_options;
        let is_full = self.measured_nodes().is_some_and(|it| it.load > MOST_MEASURED_LOAD);
        !no_bursting && (stated.is_some() || !is_full)
    }

    fn system_on(&self, nodes: Option<Nodes>, bindings: &Bindings) -> System {
        let mut app = App { nodes, ..self.app().clone() };
        if nodes.is_some() && self.has_room_to_burst() {
            bindings.count_on_bursts(&mut app);
        }
        // A webhook, or a LimitRange that was not given, may set a limit that the manifests lack.
        for service in &mut app.services {
            let running = self.traffic.as_ref().and_then(|it| by_name(&it.running, &service.name));
            service.burstable.take_if(|stated| running.is_some_and(|it| stated.is_undercut_by(it)));
        }
        System::new(app, bindings.limits())
    }

    /// What a simulation takes for granted of `nodes`.
    pub(crate) fn describe_nodes(&self, nodes: Option<Nodes>) -> String {
        let Some(Nodes { cores, load, count }) = nodes else {
            return "Nodes always have room, and a free core for every call.".into();
        };
        let measured = self.traffic.as_ref().and_then(|it| it.nodes);
        let origin = match (self.node_options.stated, measured) {
            (Some(_), _) => "as given".into(),
            (None, Some(it)) if it.load < load => format!(
                "since freed requests let other pods in (the busiest node was measured at {})",
                percent(it.load)
            ),
            (None, Some(_)) => "as the busiest node was measured".into(),
            (None, None) => "which is a guess".to_owned(),
        };
        let placement = match count {
            Some(count) => format!(
                "Pods are packed by their requests on {}, and another takes {} s to come.",
                counted(count as usize, "node"),
                Nodes::WAIT.seconds()
            ),
            None => "Each pod is on a node of its own.".into(),
        };
        format!(
            "A node has {}, and other workloads keep it {} busy, {origin}. While no core is free, CPU is shared by request. {placement}",
            counted(cores as usize, "core"),
            percent(load),
        )
    }

    /// Why no pod counts on bursting, if some could and the user has not ruled that out.
    pub(crate) fn why_no_bursts(&self, bindings: &Bindings) -> Option<&'static str> {
        let NodeOptions { stated, no_bursting } = self.node_options;
        match self.measured_nodes() {
            _ if no_bursting || stated.is_some() || !can_any_burst(bindings) => None,
            None => Some("nothing says how busy the nodes are"),
            Some(_) if self.has_room_to_burst() => None,
            Some(_) => Some("a node was measured to be nearly full"),
        }
    }
}
