//! `tailfit release`: hands workloads back, with or without the operator.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tailfit_core::prose::{counted, listed};
use tailfit_operator::resource::PAUSE;
use tailfit_operator::{Release, Released, Scope};
use tailfit_report::operator as report;

use crate::text::Text;
use crate::{Finished, args, output};

const STEP: Duration = Duration::from_secs(1);
/// Once it waits for no pod, a workload needs three steps, and a conflict may cost some more.
const LAST_STEPS: Duration = Duration::from_secs(10);

pub fn run(args: &args::Release) -> Result<Finished> {
    let (connection, namespace) = args.place.connect()?;
    let namespaces =
        if args.all_namespaces { Release::namespaces(&connection)? } else { [namespace].into() };
    let scope =
        Scope { services: &args.services, selector: args.selector.as_ref(), kinds: &args.kind };
    let begin = |namespace: &String| Release::begin(&connection, namespace, &scope);
    let mut releases: Vec<Release<'_>> = namespaces.iter().map(begin).collect::<Result<_>>()?;
    match releases.iter().map(|it| it.workloads.len()).sum() {
        0 => {}
        count => output::note(&format!("Handing back {}", counted(count, "workload"))),
    }
    let began = Instant::now();
    let ok = loop {
        let (is_patient, mut is_done) = (began.elapsed() < args.wait, true);
        for release in &mut releases {
            is_done &=
                release.step(is_patient).context("stopped halfway, which is safe; run it again")?;
        }
        if is_done || began.elapsed() > args.wait + LAST_STEPS {
            break is_done;
        }
        thread::sleep(STEP);
    };
    let result = report::Release { ok, namespaces: releases.into_iter().map(summary).collect() };
    output::show(args.format.get(), &result, &[], render)?;
    Ok(if ok { Finished::Done } else { Finished::Failed })
}

fn summary(release: Release<'_>) -> report::Namespace {
    let released = |it: Released| report::Released {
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
    let mut text = Text::default();
    text.lines(release.namespaces.is_empty().then_some("tailfit acts on no workload."));
    for report::Namespace { name, paused, workloads } in &release.namespaces {
        for it in workloads {
            let last =
                if it.released { "Handed back." } else { "NOT handed back. Run this again." };
            text.list(
                &format!("{} in {name}", it.name),
                it.changes.iter().chain(&it.left).map(String::as_str).chain([last]),
            );
        }
        text.lines(workloads.is_empty().then(|| format!("tailfit acts on no workload in {name}.")));
        if !paused.is_empty() {
            text.lines([format!("Paused {}. To let tailfit act again:", listed(paused))]).command(
                &format!("kubectl --namespace {name} annotate {} {PAUSE}-", paused.join(" ")),
            );
        }
    }
    text
}
