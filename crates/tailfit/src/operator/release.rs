//! `tailfit release`: hands workloads back, with or without the operator.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tailfit_core::prose::{counted, listed};
use tailfit_k8s::connection::Connection;
use tailfit_k8s::ownership::pause::PAUSE;
use tailfit_operator::release_command::{Release, Scope, WorkloadRelease};
use tailfit_report::operator as report;

use crate::args;
use crate::output::{self, Finished};
use crate::text::Text;

const STEP: Duration = Duration::from_secs(1);
/// After the wait for pods, a workload needs three more steps, and a conflict may add some.
const LAST_STEPS: Duration = Duration::from_secs(10);
/// While nothing changes, it says this often what it is waiting for.
const REMINDER: Duration = Duration::from_secs(15);

pub fn run(args: &args::Release) -> Result<Finished> {
    let (connection, namespace) = args.place.connect()?;
    let Connection { runtime, client, .. } = &connection;
    let selector = args.selector.clone().unwrap_or_default();
    let scope = Scope { services: &args.services, selector, kinds: &args.kind };
    let (namespaces, mut unchecked) = match args.all_namespaces {
        true => runtime.block_on(Release::namespaces(client, &scope))?,
        false => ([namespace].into(), Vec::new()),
    };
    let begin = |namespace: &String| runtime.block_on(Release::begin(client, namespace, &scope));
    let mut releases: Vec<Release> = namespaces.iter().map(begin).collect::<Result<_>>()?;
    match releases.iter().map(|it| it.workloads.len()).sum() {
        0 => {}
        count => output::note(format!("Handing back {}", counted(count, "workload"))),
    }
    finish(&connection, &mut releases, args.wait)?;
    let ok = unchecked.is_empty() && releases.iter().all(Release::is_complete);
    for Release { namespace, unchecked: own, .. } in &releases {
        unchecked.extend(own.iter().map(|cause| format!("in {namespace}: {cause}")));
    }
    let namespaces = releases.into_iter().map(summary).collect();
    output::show(args.format.get(), &report::Release { ok, namespaces, unchecked }, &[], render)?;
    Ok(if ok { Finished::Done } else { Finished::Failed })
}

/// Steps until nothing more can be done or the time is up, and reports progress on standard error.
fn finish(connection: &Connection, releases: &mut [Release], wait: Duration) -> Result<()> {
    let (began, mut last_said) = (Instant::now(), Instant::now());
    loop {
        let (may_wait, mut has_ended) = (began.elapsed() < wait, true);
        let is_last = began.elapsed() > wait.saturating_add(LAST_STEPS);
        for release in releases.iter_mut() {
            let step = connection.runtime.block_on(release.step(may_wait));
            has_ended &= step.context("stopped halfway, which is safe; run it again")?;
            for line in release.take_messages() {
                output::note(&line);
                last_said = Instant::now();
            }
        }
        if has_ended || is_last {
            return Ok(());
        }
        if last_said.elapsed() >= REMINDER {
            let open = releases.iter().flat_map(|it| &it.workloads).filter(|it| !it.is_done);
            let names = listed(open.map(|it| it.workload.to_string()));
            let seconds = wait.saturating_sub(began.elapsed()).as_secs();
            output::note(format!("Still waiting for {names}, for {seconds} s more at most."));
            last_said = Instant::now();
        }
        thread::sleep(STEP);
    }
}

fn summary(release: Release) -> report::Namespace {
    let released = |it: WorkloadRelease| report::Released {
        name: it.workload.to_string(),
        released: it.is_done,
        changes: it.changes,
        left: it.left,
    };
    report::Namespace {
        name: release.namespace,
        paused: release.paused.iter().map(ToString::to_string).collect(),
        workloads: release.workloads.into_iter().map(released).collect(),
    }
}

fn render(release: &report::Release) -> Text {
    let (mut text, is_whole) = (Text::default(), release.unchecked.is_empty());
    if release.namespaces.is_empty() && is_whole {
        text = text.line("tailfit acts on no workload.");
    }
    for report::Namespace { name, paused, workloads } in &release.namespaces {
        for it in workloads {
            let last =
                if it.released { "Handed back." } else { "NOT handed back. Run this again." };
            let items = it.changes.iter().chain(&it.left).map(String::as_str).chain([last]);
            text = text.list(&format!("{} in {name}", it.name), items);
        }
        if workloads.is_empty() && is_whole {
            text = text.line(format!("tailfit acts on no workload in {name}."));
        }
        if !paused.is_empty() {
            let command =
                format!("kubectl --namespace {name} annotate {} {PAUSE}-", paused.join(" "));
            let advice = format!("Paused {}. To let tailfit act again:", listed(paused));
            text = text.line(advice).command(&command);
        }
    }
    text.list("NOT checked, so tailfit may still hold workloads there", &release.unchecked)
}
