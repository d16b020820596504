//! `tailfit sample --live`: prepares GRAF's collector for a staging namespace, and asks the user to confirm.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use tailfit_core::prose::{counted, listed};
use tailfit_core::{Allocation, Deployed, Millis, Rps, Warning};
use tailfit_k8s::staging::Staging;
use tailfit_services::collector::Space;
use tailfit_sources::Interrupt;
use tailfit_sources::load::Generator;

use super::journal::{Experiment, Journal, State, VERSION};
use super::requests;
use super::runner::{Runner, restore};
use super::setup::{Setup, show};
use crate::progress::Reporter;
use crate::{args, output};

/// About how long it takes to resize running pods.
const RESIZE_TIME: Millis = Millis::from_seconds(5.0);
/// About how long it takes to replace them.
const ROLLOUT_TIME: Millis = Millis::from_seconds(40.0);

pub fn run(args: &args::Sample) -> Result<()> {
    let (staging, path) = (&args.staging, Journal::path(&args.save));
    let mut earlier = Journal::open(&path)?;
    // Restore first, before anything else can fail. It uses the journal's context, not the current one.
    if let Some(journal) = earlier.as_mut().filter(|journal| journal.changed) {
        output::note("An earlier run ended without putting the pods back.");
        restore(journal, &path, staging.ready_within)?;
    }
    let is_new = earlier.is_some() || !args.save.exists();
    let file = args.save.display();
    ensure!(is_new, "{file}: exists, and real samples are slow to take again; choose another file");

    let namespace = args.cluster.pairs.namespace.as_deref().context("--live needs --namespace")?;
    let cluster = Staging::new(staging.context.as_deref(), namespace)?;
    let mut setup = Setup::new(args, Some(cluster.deployed()?))?;
    let chosen: Vec<&Deployed> =
        setup.bindings.services.iter().flatten().filter_map(|it| it.workload.as_ref()).collect();
    check_resizable(&chosen)?;
    let versioned =
        setup.bindings.services.iter().flatten().filter(|it| !it.other_versions.is_empty());
    let versions = listed(versioned.flat_map(|it| it.workloads()).map(|it| &it.name));
    ensure!(
        versions.is_empty(),
        "{versions} are versions of one service, and a sample sizes only one; scale the others to zero for the run"
    );
    let original = cluster.states(&chosen)?;
    cluster
        .confirm(&original)
        .context("the namespace is not at rest, so it could not be put back as it is")?;

    let access = &args.input.facts.live.access;
    let target =
        access.target(staging.target.as_deref().unwrap_or_default(), &staging.target_header)?;
    let (url, headers) = target.parts();
    let calls = requests::calls(&setup.system.app, url, &staging.request)?;
    let measured = &args.slo.target;
    let scope = measured.scope(&setup.system.app)?;
    let share: f64 = calls.iter().filter(|call| scope.0[call.api]).map(|call| call.share).sum();
    ensure!(share > 0.0, "no request would count towards {measured}; give one with --request");
    let sent = listed(calls.iter().map(|call| format!("{} {}", call.method, call.url.path())));
    let generator = Generator::new(calls, access.wire.transport().builder(url)?, headers.clone())?;

    let space = Space::around(&setup.system, &args.slo, setup.rate, &Reporter::default())?
        .with_ample_draws();
    let mut journal = journal(args, &cluster, &setup, &space, earlier)?;
    journal.original = original;
    let sampled = setup.system.app.services.iter().zip(&setup.system.limits);
    let idle = sampled.filter(|(_, limits)| limits.is_some()).map(|(it, _)| it.idle).collect();
    let mut runner =
        Runner { args, cluster, generator, scope, share, idle, sent: Vec::new(), journal, path };
    confirm(&runner, &format!("{sent} to {target}"))?;
    let tried = runner.generator.try_each();
    tried.map_err(|cause| anyhow::anyhow!("{target}: {cause}; nothing was changed"))?;

    let taken = runner.run(&Interrupt::on_signals()?)?;
    let skipped = runner.journal.experiments.len() - taken;
    let message = format!(
        "{} could not be taken, since their pods were not ready or did not answer.",
        counted(skipped, "sample")
    );
    setup.warnings.extend((skipped > 0).then(|| Warning::new("samples-skipped", message)));
    let costs = runner.journal.experiments.iter().flat_map(|it| &it.cpu_per_call);
    let unmeasured = "metrics.k8s.io did not give the pods' CPU, so the samples do not say what a call cost. A model cannot tell a slow spell of the nodes from a small pod.";
    let lacks_costs = costs.flatten().next().is_none();
    setup.warnings.extend(lacks_costs.then(|| Warning::new("samples-without-cpu", unmeasured)));
    show(args, &setup, &space, taken)
}

fn check_resizable(workloads: &[&Deployed]) -> Result<()> {
    let names = |unfit: fn(&Deployed) -> bool| {
        listed(workloads.iter().filter(|it| unfit(it)).map(|it| &it.name))
    };
    let (scaled, bare) = (names(|it| it.autoscaler.is_some()), names(|it| it.best_effort));
    ensure!(
        scaled.is_empty(),
        "an autoscaler owns the replicas of {scaled}, and would undo each sample; remove it from staging for the run"
    );
    ensure!(
        bare.is_empty(),
        "the pods of {bare} request nothing, and a limit would change their QoS class; give them a request first"
    );
    Ok(())
}

/// The earlier run's journal, or else a new one.
fn journal(
    args: &args::Sample,
    cluster: &Staging,
    setup: &Setup,
    space: &Space<'_>,
    earlier: Option<Journal>,
) -> Result<Journal> {
    let experiment = |(rate, allocation): (Rps, Allocation)| {
        let services = allocation.iter().map(|(id, pods)| (setup.system.calls(id, rate), *pods));
        Experiment {
            rate,
            services: services.collect(),
            state: State::Waiting,
            cpu_per_call: Vec::new(),
        }
    };
    let experiments = space.draws(args.count as usize, args.seed.seed).map(experiment).collect();
    let new = Journal {
        version: VERSION,
        context: cluster.context().into(),
        namespace: cluster.namespace.clone(),
        target: args.slo.target.to_string(),
        services: space.services(),
        original: Vec::new(),
        changed: false,
        experiments,
    };
    let Some(mut earlier) = earlier else { return Ok(new) };
    let purpose = |it: &Journal| {
        format!("{} of {} in {} of {}", it.target, it.services.join(", "), it.namespace, it.context)
    };
    let (file, old) = (Journal::path(&args.save), purpose(&earlier));
    ensure!(
        old == purpose(&new),
        "{}: is of a run that measured {old}; choose another file for this one",
        file.display()
    );
    // The same command draws the same experiments, so this changes only what the user has changed.
    earlier.experiments.retain(|it| it.state != State::Waiting);
    let done = earlier.experiments.len();
    earlier.experiments.extend(new.experiments.into_iter().skip(done));
    Ok(earlier)
}

fn confirm(runner: &Runner<'_>, load: &str) -> Result<()> {
    let Runner { journal, args, .. } = runner;
    let rolls = journal.original.iter().any(|it| !it.in_place);
    let length = |(index, it): (usize, &Experiment)| {
        let burst = runner.burst(index, it.rate);
        burst.warm_up + burst.duration + if rolls { ROLLOUT_TIME } else { RESIZE_TIME }
    };
    let minutes = (journal.waiting().map(length).sum::<Millis>().seconds() / 60.0).ceil();
    let peak = journal.waiting().map(|(_, it)| it.rate).fold(Rps::ZERO, Rps::max);
    let (left, all) = (journal.waiting().count(), counted(journal.experiments.len(), "sample"));
    let names = listed(journal.original.iter().map(|it| &it.name));
    let replacing = if rolls { ", replacing pods" } else { "" };
    let Journal { namespace, context, .. } = journal;
    for line in [
        format!("In the namespace {namespace} of the context {context}, tailfit will:"),
        format!(
            "- change the replicas and CPU of {names}{replacing}, at times to less than they need"
        ),
        format!("- send {load}, at up to {peak}"),
        format!("- take {left} of {all}, in about {minutes} min, and then put the pods back"),
    ] {
        output::note(line);
    }
    if args.staging.yes {
        return Ok(());
    }
    ensure!(
        io::stdin().is_terminal(),
        "there is no terminal to ask on, so nothing was changed; give --yes to start"
    );
    output::note("Start? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let is_confirmed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(is_confirmed, "not started, and nothing was changed");
    Ok(())
}
