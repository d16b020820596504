//! Advises on workloads as their histories arrive, and keeps only what the result needs.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use tailfit_core::progress::Progress;
use tailfit_core::prose::listed;
use tailfit_core::{ContainerId, Deployed, HOUR, Heap, Millis, PodHistory, UsageHistory};
use tailfit_failures::exhaustion::Forecaster;
use tailfit_k8s::manifests::ClusterObjects;
use tailfit_report::scan::Application;
use tailfit_report::sizes::Outline;
use tailfit_sizing::backtest::Backtest;
use tailfit_sizing::{
    Advice, CpuSource, Histories, QuotaLedger, advise, advise_unknown, has_enough_history,
};

use super::failing::{self, CrashLoop};
use super::inputs::{Request, Traces};
use super::latency::{self, Metrics};
use crate::Diagnostic;
use crate::error::{Error, Result};
use crate::history::{Assigned, Owners, assign, outline};

/// The cluster's provider writes these.
const SYSTEM_NAMESPACE: &str = "kube-system";

/// One workload's advice.
pub(super) struct Row {
    pub id: ContainerId,
    pub advice: Advice,
    pub outlines: Vec<Outline>,
    /// Whether a patch must not even restate its present size.
    pub is_foreign: bool,
}

#[derive(Default)]
pub(super) struct Found {
    pub rows: Vec<Row>,
    pub backtest: Backtest,
    pub applications: Vec<Application>,
    pub diagnostics: Vec<Diagnostic>,
}

pub(super) struct Scanner<'a> {
    pub request: &'a Request<'a>,
    pub progress: &'a dyn Progress,
    objects: &'a ClusterObjects,
    traces: &'a Traces,
    /// Those of the namespace that is added next.
    pub crash_loops: Vec<CrashLoop>,
    forecaster: Option<Forecaster>,
    found: Found,
}

impl<'a> Scanner<'a> {
    pub fn new(
        request: &'a Request<'a>,
        objects: &'a ClusterObjects,
        traces: &'a Traces,
        progress: &'a dyn Progress,
    ) -> Self {
        let diagnostics = Diagnostic::all(objects.warnings.clone()).collect();
        Self {
            request,
            progress,
            objects,
            traces,
            crash_loops: Vec::new(),
            forecaster: Forecaster::shipped().ok(),
            found: Found { diagnostics, ..Found::default() },
        }
    }

    /// Returns whether it reported progress of its own. A history that `is_given` should match the workloads.
    pub fn add(
        &mut self,
        history: UsageHistory,
        mut workloads: Vec<Deployed>,
        metrics: Option<Metrics<'_>>,
        is_given: bool,
    ) -> bool {
        let end = history.end;
        let Assigned { mut known, others } =
            assign(history, &workloads, &mut self.found.diagnostics);
        if is_given && !workloads.is_empty() && !others.is_empty() {
            let names = listed(BTreeSet::from_iter(others.keys().map(|it| &it.workload)));
            let cause = format!("The history has {names}, which no manifest describes.");
            self.found.diagnostics.push(Diagnostic::new("history-unmatched", cause));
        }
        let unscraped =
            if is_given { BTreeMap::new() } else { self.drop_partial(&workloads, &mut known, end) };
        self.add_kills(&workloads, &mut known);
        let (sources, has_planned) = self.plan(&mut workloads, &known, end, metrics);
        let (request, unreadable) = (self.request, &self.objects.unreadable);
        let (margins, rivals) = (request.margins, request.rivals);
        let scored = |id: ContainerId, mut advice: Advice, histories: &Histories| {
            if let Some(mut forecaster) = self.forecaster.clone() {
                failing::mark_leaks(&mut advice, histories, end, &mut forecaster);
            }
            let (mut backtest, mut outlines) = (Backtest::default(), Vec::new());
            for container in &advice.containers {
                let pods = histories.get(&container.advised.name).map_or(&[][..], Vec::as_slice);
                backtest.add(&Backtest::of(pods, container.current.as_ref(), rivals, margins));
                outlines.push(outline(pods, end));
            }
            (Row { id, advice, outlines, is_foreign: false }, backtest)
        };
        let of_known = |((workload, histories), source): ((&Deployed, &Histories), &CpuSource)| {
            let mut advice = match workload.namespace.as_ref().and_then(|it| unreadable.get(it)) {
                Some(kinds) => unread(workload, kinds),
                None => advise(workload, histories, source, end, margins),
            };
            if let Some(pod) = unscraped.get(&(workload.kind.clone(), workload.name.clone())) {
                let why = format!("Its history is not used, since it lacks the running pod {pod}.");
                for container in &mut advice.containers {
                    container.reasons.retain(|it| !it.ends_with("no history."));
                    container.reasons.insert(0, why.clone());
                }
            }
            scored(ContainerId::default(), advice, histories)
        };
        let mut all: Vec<_> =
            workloads.par_iter().zip(&known).zip(&sources).map(of_known).collect();
        all.par_extend(
            others
                .into_par_iter()
                .map(|(id, it)| scored(id, advise_unknown(&it, end, margins), &it)),
        );
        for (row, _) in &mut all {
            failing::mark_crash_loops(&mut row.advice, &row.id.workload, &mut self.crash_loops);
        }
        let unlisted =
            self.crash_loops.drain(..).map(|it| Diagnostic::new("crash-loop", it.sentence));
        self.found.diagnostics.extend(unlisted);
        // Where a quota lacks room for all, the worst risks get it.
        all.sort_by_key(|(row, _)| worst_risk(&row.advice));
        let mut ledger = QuotaLedger::default();
        for (mut row, backtest) in all {
            self.protect(&mut row);
            ledger.admit(&mut row.advice);
            self.found.backtest.add(&backtest);
            self.found.rows.push(row);
        }
        has_planned
    }

    pub fn warn(&mut self, diagnostic: Diagnostic) {
        self.found.diagnostics.push(diagnostic);
    }

    pub fn finish(mut self) -> Result<Found> {
        if self.found.rows.is_empty() {
            let chosen = Some(listed(self.request.namespaces)).filter(|it| !it.is_empty());
            return Err(Error::NothingToScan(chosen.unwrap_or("any namespace".into())));
        }
        let has_failure = self.found.diagnostics.iter().any(|it| it.code == "latency-unused");
        if self.traces.are_given && self.found.applications.is_empty() && !has_failure {
            let cause = "The traces were not used. They need a workload with a day of history, its manifest, and the request metrics of Prometheus or a usage file.";
            self.found.diagnostics.push(Diagnostic::new("latency-unused", cause));
        }
        Ok(self.found)
    }

    fn protect(&self, row: &mut Row) {
        let Some(workload) = &row.advice.current else { return };
        let namespace = workload.namespace.clone().unwrap_or_default();
        let is_system = namespace == SYSTEM_NAMESPACE
            && self.request.is_of_cluster
            && self.request.namespaces.is_empty();
        row.is_foreign = is_system || self.objects.unreadable.contains_key(&namespace);
        if is_system {
            row.advice.withhold(
                "the cluster's provider may manage it; scan kube-system alone to patch it",
            );
        }
    }

    /// The pod that is not scraped may be the busy one, such as a database's primary. So only the kills
    /// of its workload are kept. It returns one such pod for each kind and name.
    fn drop_partial(
        &self,
        workloads: &[Deployed],
        histories: &mut [Histories],
        end: Millis,
    ) -> BTreeMap<(String, String), String> {
        let (owners, mut found) = (Owners::new(workloads.iter().enumerate()), BTreeMap::new());
        for pod in self
            .objects
            .pods
            .iter()
            .filter(|it| it.ready_since.is_some_and(|since| end - since > HOUR))
        {
            let Some(at) = owners.of_running(pod) else { continue };
            let is_seen = |it: &PodHistory| {
                it.pod == pod.name
                    && it.memory.range().is_some_and(|[_, last]| end - last < HOUR * 6.0)
            };
            if histories[at].get(&workloads[at].main.name).is_some_and(|it| !it.iter().any(is_seen))
            {
                for own in histories[at].values_mut().flatten() {
                    (own.cpu, own.memory) = Default::default();
                }
                found
                    .entry((workloads[at].kind.clone(), workloads[at].name.clone()))
                    .or_insert(pod.name.clone());
            }
        }
        found
    }

    /// A pod's status shows a kill even where no metric does.
    fn add_kills(&self, workloads: &[Deployed], histories: &mut [Histories]) {
        let owners = Owners::new(workloads.iter().enumerate());
        for pod in self.objects.pods.iter().filter(|it| !it.kills.is_empty()) {
            let Some(at) = owners.of_running(pod) else { continue };
            for (container, limit) in &pod.kills {
                let all = histories[at].entry(container.clone()).or_default();
                match all.iter_mut().find(|it| it.pod == pod.name) {
                    Some(own) => {
                        own.killed_at = own.killed_at.filter(|it| it.0 > 0.0).or(Some(*limit))
                    }
                    None => {
                        all.push(PodHistory { killed_at: Some(*limit), ..PodHistory::default() })
                    }
                }
            }
        }
    }

    /// Where each workload's CPU comes from, and whether any planning was tried.
    fn plan(
        &mut self,
        workloads: &mut [Deployed],
        histories: &[Histories],
        end: Millis,
        metrics: Option<Metrics<'_>>,
    ) -> (Vec<CpuSource>, bool) {
        let (mut sources, mut has_tried) = (vec![CpuSource::Usage; workloads.len()], false);
        if self.traces.files.is_empty() && self.traces.stores.is_empty() {
            return (sources, false);
        }
        let mut by_namespace: BTreeMap<Option<String>, Vec<usize>> = BTreeMap::new();
        for (at, workload) in workloads.iter().enumerate().filter(|(_, it)| it.has_replicas()) {
            by_namespace.entry(workload.namespace.clone()).or_default().push(at);
        }
        for (namespace, members) in by_namespace {
            let has_history = |at: &usize| {
                histories[*at]
                    .get(&workloads[*at].main.name)
                    .is_some_and(|it| has_enough_history(it, end))
            };
            if !members.iter().any(has_history) {
                continue;
            }
            has_tried = true;
            let own = Vec::from_iter(members.iter().map(|at| workloads[*at].clone()));
            let planner = latency::Planner {
                traces: self.traces,
                metrics,
                request: &self.request.plan,
                progress: self.progress,
            };
            let Some(planned) =
                planner.plan(namespace.as_deref(), &own, &mut self.found.diagnostics)
            else {
                continue;
            };
            for (at, service) in members.into_iter().zip(planned.services) {
                if service.has_heap && workloads[at].main.heap == Heap::Unknown {
                    workloads[at].main.heap = Heap::FollowsLimit;
                }
                sources[at] = service.source;
            }
            self.found.applications.extend(planned.application);
        }
        (sources, has_tried)
    }
}

/// Sorts the worst risk first, and no risk last.
pub(super) fn worst_risk(advice: &Advice) -> (bool, Option<tailfit_sizing::Risk>) {
    let worst = advice.containers.iter().flat_map(|it| &it.risks).min().copied();
    (worst.is_none(), worst)
}

fn unread(workload: &Deployed, kinds: &str) -> Advice {
    let mut advice =
        advise(workload, &Histories::new(), &CpuSource::Usage, Millis::ZERO, Default::default());
    let why = format!("you may not list {kinds} in its namespace");
    advice
        .containers
        .iter_mut()
        .for_each(|it| it.reasons = vec![format!("It keeps its size, since {why}.")]);
    advice.withhold(why);
    advice
}
