//! Decides which root spans are users' requests.

mod class;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{Name, Names, Proxy, SpanKind, UserAgent};

use crate::ReadOptions;
use crate::forest::{Forest, Node};
use crate::span_names::SpanNames;
use class::Label;
pub use class::{Class, RootGroup};
use rules::Rules;

const GIVEN: &str = "--class sets its class.";
const SELF_STARTED: Label =
    Label { class: Class::Background, reason: "Its service started it, and nothing called it." };
const OUTSIDE_CLIENT: Label = Label {
    class: Class::LoadGenerator,
    reason: "Its service receives no calls, and calls only the entry services.",
};
const OUTSIDE_ENTRY: Label =
    Label { class: Class::Background, reason: "It is not at a service that --entry names." };
/// Where no root looks like a request, the first of these classes that has any roots is used.
const FALLBACK_CLASSES: [&[Class]; 4] = [
    &[Class::Background],
    &[Class::Stream],
    &[Class::Message, Class::Scheduled],
    &[Class::Probe, Class::Ping],
];

/// The class of each of the forest's roots, and all roots by name.
pub(crate) struct Classes {
    pub of_roots: Vec<Class>,
    pub groups: Vec<RootGroup>,
}

struct Classifier<'a> {
    forest: &'a mut Forest,
    names: &'a SpanNames,
    rules: Rules<'a>,
    given: &'a [(String, Class)],
    found: Vec<(usize, Label)>,
}

/// Classifies the roots. A load generator's spans are removed, and its calls become roots.
/// `probe_paths` has an entry for each service that has a workload.
pub(crate) fn classify(
    forest: &mut Forest,
    names: &SpanNames,
    options: &ReadOptions<'_>,
    probe_paths: &BTreeMap<Name, Vec<String>>,
) -> Result<Classes, String> {
    let entries = entries(forest, &names.services, options.entries)?;
    let (rules, roots) =
        (Rules::new(forest, names, probe_paths), std::mem::take(&mut forest.roots));
    let mut classifier =
        Classifier { forest, names, rules, given: options.classes, found: Vec::new() };
    roots.into_iter().for_each(|root| classifier.add(root));
    classifier.find_clients();
    classifier.detach_load_generator_calls();
    if !entries.is_empty() {
        classifier.begin_at(&entries);
    }
    classifier.ensure_requests(&entries);
    classifier.finish()
}

fn entries(forest: &Forest, names: &Names, wanted: &[String]) -> Result<BTreeSet<Name>, String> {
    let all: BTreeSet<Name> =
        forest.below(&forest.roots).map(|at| forest.nodes[at].span.service).collect();
    let all = Vec::from_iter(all);
    let texts = || all.iter().map(|it| &**names.text(*it));
    let find = |name: &String| match best_match(name, texts().enumerate()) {
        Some(at) => Ok(all[at]),
        None => Err(format!("--entry names {name:?}, but the traces have {}", listed(texts()))),
    };
    wanted.iter().map(find).collect()
}

/// Whether the root's service started this work by itself, so that no metric counts a call to it.
pub(crate) fn is_self_started(root: &Node, class: Class) -> bool {
    match root.span.kind {
        _ if class == Class::Request || root.span.hints.proxy == Some(Proxy::Gateway) => false,
        SpanKind::Internal | SpanKind::Client | SpanKind::Producer => true,
        SpanKind::Unspecified => {
            !root.span.shared && !matches!(class, Class::Probe | Class::Stream)
        }
        SpanKind::Server | SpanKind::Consumer => false,
    }
}

impl Classifier<'_> {
    fn service(&self, node: usize) -> Name {
        self.forest.nodes[node].span.service
    }

    fn name(&self, root: usize) -> String {
        let operation = self.names.operations.text(self.forest.nodes[root].span.operation);
        format!("{} {operation}", self.names.services.text(self.service(root)))
    }

    fn add(&mut self, root: usize) {
        let given = self.given.iter().rfind(|(part, _)| self.name(root).contains(part));
        let given = given.map(|(_, class)| Label { class: *class, reason: GIVEN });
        let label = given.or_else(|| self.rules.classify(&self.forest.nodes[root]));
        self.found.push((root, label.unwrap_or(SELF_STARTED)));
    }

    /// The highest spans under `root` whose service `fits`, each with its parent.
    fn topmost(&self, root: usize, fits: impl Fn(Name) -> bool) -> Vec<(usize, usize)> {
        let (mut pending, mut found) = (vec![root], Vec::new());
        while let Some(parent) = pending.pop() {
            for &child in &self.forest.nodes[parent].children {
                match fits(self.service(child)) {
                    true => found.push((parent, child)),
                    false => pending.push(child),
                }
            }
        }
        found
    }

    fn calls(&self, root: usize) -> Vec<(usize, usize)> {
        self.topmost(root, |service| service != self.service(root))
    }

    /// Makes `child` a root of its own.
    fn detach(&mut self, root: usize, (parent, child): (usize, usize)) {
        let sampled = self.forest.nodes[root].span.sampled;
        self.forest.nodes[parent].children.retain(|it| *it != child);
        let node = &mut self.forest.nodes[child];
        (node.orphan, node.span.follows) = (false, false);
        node.span.sampled = node.span.sampled.or(sampled);
        self.add(child);
    }

    /// Finds the load generators and browsers that cannot be recognised by name.
    fn find_clients(&mut self) {
        let requests = self.found.iter().filter(|(_, it)| it.class == Class::Request);
        let entry_services: BTreeSet<Name> =
            requests.map(|(root, _)| self.service(*root)).collect();
        let mut callees: BTreeMap<Name, Vec<&Node>> = BTreeMap::new();
        for (root, _) in self.found.iter().filter(|(_, label)| *label == SELF_STARTED) {
            let called = self.calls(*root).into_iter().map(|(_, child)| &self.forest.nodes[child]);
            callees.entry(self.service(*root)).or_default().extend(called);
        }
        let is_client = |(service, called): &(Name, Vec<&Node>)| {
            let spans = || called.iter().map(|it| &it.span);
            let targets: BTreeSet<Name> = spans().map(|it| it.service).collect();
            let calls_only_entries = match entry_services.is_empty() {
                true => targets.len() == 1,
                false => targets.is_subset(&entry_services),
            };
            !self.rules.servers.contains(service)
                && !called.is_empty()
                && spans().all(|it| it.is_server() || it.hints.proxy.is_some())
                && (spans().any(|it| it.hints.agent == Some(UserAgent::LoadGenerator))
                    || calls_only_entries && !self.rules.probe_paths.contains_key(service))
        };
        let clients: BTreeSet<Name> =
            callees.into_iter().filter(is_client).map(|it| it.0).collect();
        for (root, label) in &mut self.found {
            if *label == SELF_STARTED && clients.contains(&self.forest.nodes[*root].span.service) {
                *label = OUTSIDE_CLIENT;
            }
        }
    }

    fn detach_load_generator_calls(&mut self) {
        // The list grows meanwhile, since one generator may call another.
        let mut next = 0;
        while let Some(&(root, label)) = self.found.get(next) {
            if label.class == Class::LoadGenerator {
                self.calls(root).into_iter().for_each(|call| self.detach(root, call));
            }
            next += 1;
        }
    }

    /// Makes the calls to `entries` the requests. The work before them stays as background load.
    fn begin_at(&mut self, entries: &BTreeSet<Name>) {
        for at in 0..self.found.len() {
            let (root, label) = self.found[at];
            let may_be_request = label.class == Class::Request || label == SELF_STARTED;
            if may_be_request && label.reason != GIVEN && !entries.contains(&self.service(root)) {
                self.found[at].1 = OUTSIDE_ENTRY;
                let calls = self.topmost(root, |service| entries.contains(&service));
                calls.into_iter().for_each(|call| self.detach(root, call));
            }
        }
    }

    fn ensure_requests(&mut self, entries: &BTreeSet<Name>) {
        let reason = "No root span looks like a request, so these are counted as requests.";
        for classes in FALLBACK_CLASSES {
            if self.found.iter().any(|(_, it)| it.class == Class::Request) {
                return;
            }
            for (root, label) in &mut self.found {
                let is_entry =
                    entries.is_empty() || entries.contains(&self.forest.nodes[*root].span.service);
                if is_entry && classes.contains(&label.class) && label.reason != GIVEN {
                    *label = Label { class: Class::Request, reason };
                }
            }
        }
    }

    fn finish(mut self) -> Result<Classes, String> {
        let mut counts: BTreeMap<(Label, Name, Name), (usize, usize)> = BTreeMap::new();
        for (root, label) in &self.found {
            let span = &self.forest.nodes[*root].span;
            counts.entry((*label, span.service, span.operation)).or_insert((*root, 0)).1 += 1;
        }
        let group = |((Label { class, reason }, ..), (root, count)): ((Label, Name, Name), _)| {
            RootGroup { name: self.name(root), class, reason, count }
        };
        let mut groups: Vec<RootGroup> = counts.into_iter().map(group).collect();
        groups.sort_by(|a, b| (a.class, b.count, &a.name).cmp(&(b.class, a.count, &b.name)));
        let is_unused = |part: &&String| groups.iter().all(|it| !it.name.contains(*part));
        if let Some(part) = self.given.iter().map(|(part, _)| part).find(is_unused) {
            let roots = listed(groups.iter().map(|it| format!("{:?}", it.name)));
            return Err(format!("--class names {part:?}, but the root spans are {roots}"));
        }
        self.found.retain(|(_, it)| it.class != Class::LoadGenerator);
        for (root, label) in &self.found {
            let hints = &mut self.forest.nodes[*root].span.hints;
            hints.is_stream =
                label.class == Class::Stream || hints.is_stream && label.reason != GIVEN;
        }
        self.forest.roots = self.found.iter().map(|(root, _)| *root).collect();
        Ok(Classes { of_roots: self.found.iter().map(|(_, it)| it.class).collect(), groups })
    }
}
