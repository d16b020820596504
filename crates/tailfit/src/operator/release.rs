//! `tailfit release`: hands workloads back, with or without the operator.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tailfit_core::naming::{counted, listed};
use tailfit_operator::resource::PAUSE;
use tailfit_operator::{Release, Released};
use tailfit_report::operator as report;

use crate::text::Text;
use crate::{Finished, args, output};

const STEP: Duration = Duration::from_secs(1);
/// Once it waits for no pod, a workload needs three steps, and a conflict may cost some more.
const LAST_STEPS: Duration = Duration::from_secs(10);

pub fn run(args: &args::Release) -> Result<Finished> {
    let (connection, namespace) = args.place.connect()?;
    let mut release = Release::begin(&connection, &namespace, &args.services, &args.kind)?;
    if !release.workloads.is_empty() {
        output::note(&format!(
            "Handing back {} in {namespace}",
            counted(release.workloads.len(), "workload")
        ));
    }
    let began = Instant::now();
    let ok = loop {
        let is_done = release
            .step(began.elapsed() < args.wait)
            .context("stopped halfway, which is safe; run it again")?;
        if is_done || began.elapsed() > args.wait + LAST_STEPS {
            break is_done;
        }
        thread::sleep(STEP);
    };
    let released = |it: Released| report::Released {
        name: it.workload.to_string(),
        released: it.is_done,
        changes: it.changes,
        left: it.left,
    };
    let result = report::Release {
        ok,
        paused: release.paused.iter().map(ToString::to_string).collect(),
        workloads: release.workloads.into_iter().map(released).collect(),
        namespace: namespace.clone(),
    };
    output::show(args.format.get(), &result, &[], render)?;
    Ok(if ok { Finished::Done } else { Finished::SourceFailed })
}

fn render(release: &report::Release) -> Text {
    let (mut text, namespace) = (Text::default(), &release.namespace);
    for it in &release.workloads {
        let last = if it.released { "Handed back." } else { "NOT handed back. Run this again." };
        text.list(&it.name, it.changes.iter().chain(&it.left).map(String::as_str).chain([last]));
    }
    text.lines(
        release
            .workloads
            .is_empty()
            .then(|| format!("tailfit acts on no workload in {namespace}.")),
    );
    if !release.paused.is_empty() {
        text.lines([
            format!("Paused {}. To let tailfit act again:", listed(&release.paused)),
            format!(
                "kubectl --namespace {namespace} annotate {} {PAUSE}-",
                release.paused.join(" ")
            ),
        ]);
    }
    text
}
