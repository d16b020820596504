//! `tailfit replay`: a workload in closed loop, under tailfit and under its rivals.

mod explain;
mod render;
mod result;
mod runs;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tailfit_core::naming::best_match;
use tailfit_core::progress::during;
use tailfit_core::prose::listed;
use tailfit_core::{Deployed, LoadProfile, Millis, Rps, ServiceId, Warning};
use tailfit_inputs::read_workload;
use tailfit_replay::{Coverage, Load, Replay, Rival, Scenario, Score, Setup, Tuned};
use tailfit_report::html::Page;
use tailfit_report::replay as report;
use tailfit_services::bindings::Bindings;
use tailfit_services::control::{Options, Sizer};
use tailfit_services::plan::Planner;
use tailfit_services::{Limits, System};

use crate::args::{self, Format, PlanFormat, RATES};
use crate::cache::{self, Cache};
use crate::evidence::Evidence;
use crate::load::{self, Loaded, RateOrigin};
use crate::plan::{self, Request};
use crate::progress::Reporter;
use crate::text::Text;
use crate::{Finished, accuracy, assumptions, files, output, page};
pub use render::summarise;
use runs::{Runs, Share};

/// What to play, beyond what a plan is asked.
#[derive(Default)]
pub struct Play<'a> {
    pub against: Vec<Rival>,
    pub guaranteed: bool,
    pub mismatch: bool,
    pub scenario: Option<Scenario>,
    pub only: &'a [String],
    pub spare_pod: bool,
    pub budget: Option<f64>,
    pub windows: Option<u16>,
    pub share: Share<'a>,
}

/// How a replay ended.
pub enum Ending {
    Result(Box<report::Replay>),
    ShardSaved,
    /// No allocation meets the objectives at the peak.
    OutOfReach,
}

impl Ending {
    pub fn result(self) -> Option<report::Replay> {
        if let Self::Result(result) = self { Some(*result) } else { None }
    }
}

/// All from which the result is explained.
struct Setting<'a> {
    request: &'a Request<'a>,
    play: &'a Play<'a>,
    loaded: &'a Loaded,
    bindings: &'a Bindings,
    system: &'a System,
    replay: &'a Replay<'a>,
    /// The workload's length and peak, and the share of its load that is played.
    length: Millis,
    peak: Rps,
    scale: f64,
}

/// One controller's name, tuning and score.
type Played<'a> = (String, Tuned<'a>, Score);

pub fn run(args: &args::Replay) -> Result<Finished> {
    let inputs = || args.input.files(&args.cluster).chain(&args.workload);
    args.report.check(inputs().chain(&args.merge))?;
    args.save.iter().try_for_each(|path| files::check_writable(path, inputs()))?;
    let mut warnings = Vec::new();
    // A mistake in a small file should not wait for the large one.
    let given = args
        .workload
        .as_ref()
        .map(|path| read_workload(&path.as_path().into(), &mut warnings))
        .transpose()?;
    let workloads = args.cluster.workloads()?;
    let mut loaded = Loaded::from_input(&args.input, &args.cluster.pairs, workloads.as_deref())?;
    let workloads = workloads.or(loaded.workloads.take());
    let name =
        args.workload.as_ref().map_or("the metrics".into(), |path| path.display().to_string());
    let mut workload = given.map_or_else(|| measured_workload(&loaded), Ok)?;
    let peak = Load::new(workload.clone(), loaded.app(), &mut Vec::new())
        .context(name.clone())?
        .workload
        .peak();
    ensure!(peak > Rps::ZERO, "{name}: every rate is zero");
    workload.scale(args.peak_rps.map_or(1.0, |wanted| wanted / peak));
    let peak = args.peak_rps.unwrap_or(peak);
    ensure!(
        RATES.contains(&peak.0),
        "{name}: a peak of {peak} cannot be simulated; give one with --peak-rps"
    );

    let format = args.format.get();
    let request = Request {
        objectives: &args.slo,
        rate: Some(peak),
        workloads: workloads.as_deref(),
        pairs: &args.cluster.pairs,
        policy: args.cluster.policy(),
        cpu_margin: Some(0.0),
        model: None,
        cache: Cache::new(&args.cache),
        seed: args.seed.seed,
        format: if format == Format::Json { PlanFormat::Json } else { PlanFormat::Table },
        report: args.report.report.as_deref(),
        replay: None,
    };
    let asked = Play {
        against: args.rivals(),
        guaranteed: args.guaranteed,
        mismatch: args.mismatch,
        scenario: args.scenario,
        only: &args.only,
        spare_pod: args.spare_pod,
        budget: args.budget,
        windows: args.windows,
        share: match args.shard.zip(args.save.as_deref()) {
            Some((shard, path)) => Share::One(shard, path),
            None if args.merge.is_empty() => Share::All,
            None => Share::Merged(&args.merge),
        },
    };
    warnings.extend(loaded.warnings.iter().cloned());
    let result = match play(&loaded, workload, &request, &asked, &mut warnings)? {
        Ending::Result(result) => *result,
        Ending::ShardSaved => return Ok(Finished::Done),
        // A plan for the peak says what stands in the way.
        Ending::OutOfReach => {
            return plan::plan(loaded, &request).map(|_| Finished::ObjectiveOutOfReach);
        }
    };
    let content = Page { replay: Some(&result), warnings: &warnings, ..Page::default() };
    let written = page::write(request.report, &loaded, content)?;
    output::show(format, &result, &warnings, |result| {
        let mut text = Text::default();
        render::all(result, &mut text);
        text
    })?;
    written.announce();
    Ok(Finished::Done)
}

fn measured_workload(loaded: &Loaded) -> Result<LoadProfile> {
    let whole = &loaded.traffic.as_ref().context("give the load with --workload")?.whole;
    let rates = loaded.front_door_rates(whole);
    ensure!(
        !rates.is_empty() && whole.seconds >= 60.0,
        "the metrics do not count a minute of requests at the front door; give the load with --workload"
    );
    Ok(LoadProfile::stepped(Millis::from_seconds(whole.seconds / rates.len() as f64), rates))
}

pub fn play(
    loaded: &Loaded,
    workload: LoadProfile,
    request: &Request<'_>,
    play: &Play<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<Ending> {
    let mut workloads = request.workloads.map(<[Deployed]>::to_vec);
    workloads.iter_mut().flatten().filter(|_| play.guaranteed).for_each(Deployed::guarantee);
    let bindings = loaded.match_bindings(workloads.as_deref(), request.pairs, &request.policy)?;
    let system = System::new(loaded.app().clone(), bindings.limits());
    let options =
        Options { others: others(&system, play.only)?, spare_pod: play.spare_pod, without: None };
    warnings.extend(bindings.warnings.iter().cloned());
    warnings.extend(assumptions::throttling(loaded));
    warnings.extend(assumptions::failures(loaded));

    let mut load = Load::new(workload, &system.app, warnings)?;
    let (length, peak) = (load.workload.end, load.workload.peak());
    let budget = play.budget.unwrap_or(Coverage::usual_budget(&system));
    let coverage = match play.windows {
        Some(count) => Coverage::windows(&load.workload, count.into(), budget),
        None => Coverage::choose(&mut load.workload, budget),
    };
    let (Request { objectives, seed, .. }, scale, progress) =
        (request, coverage.scale, Reporter::default());
    let [low, high] = load.range();
    // A load that is scaled down never meets the bounds on replicas, so those are checked apart.
    let overflows = |(id, limits): (usize, &Option<Limits>)| {
        limits.is_some_and(|it| system.load(id, peak) > it.max_cpu * f64::from(it.max_replicas))
    };
    if scale < 1.0 && system.limits.iter().enumerate().any(overflows)
        || Planner::new(&system, high, objectives, *seed, &progress)?.reach().is_err()
    {
        return Ok(Ending::OutOfReach);
    }
    let rates =
        [if play.scenario == Some(Scenario::Surge) { low.min(high / 2.0) } else { low }, high];
    let models = request.cache.models(
        &system,
        objectives,
        Sizer::middle(rates),
        *seed,
        &progress,
        warnings,
    )?;
    let sizer = Sizer::new(&system, objectives, models, rates, *seed, &progress)?;
    let fingerprint = match play.share {
        Share::All => String::new(),
        _ => {
            let flags =
                (&play.against, play.mismatch, play.scenario, &options.others, play.spare_pod);
            let inputs =
                (&system.app, &bindings.services, &load, &coverage, objectives, seed, flags);
            cache::fingerprint(format_args!("{inputs:?}"))?
        }
    };
    let setup = Setup {
        bindings: &bindings,
        load,
        coverage,
        scenario: play.scenario,
        mismatch: play.mismatch,
        seed: *seed,
    };
    // Metrics show the pods as they are, and not as --guaranteed has them.
    let real = loaded.match_bindings(request.workloads, request.pairs, &request.policy)?;
    let twin = accuracy::Setting {
        loaded,
        system: &system,
        bindings: &real,
        objectives,
        seed: *seed,
        result: "replay",
    };
    let checked = accuracy::check(&twin, warnings);
    let evidence = Evidence {
        loaded,
        system: &system,
        bindings: &real,
        load: &load::Load { rate: peak, origin: RateOrigin::Flag },
        objectives,
        checked: &checked,
        warnings,
        is_patch: false,
    };
    let gaps = if request.workloads.is_some() { evidence.gaps()? } else { Vec::new() };
    let holds = evidence.holds(&gaps);
    let replay = Replay::new(setup, sizer)?.with_patch_rules(holds, request.policy.min_limit);
    let entrants = enter(&replay, options, &play.against, &progress)?;
    let tuned = entrants.iter().map(|(_, it)| &it.entrant).collect();
    let runs = Runs { replay: &replay, entrants: tuned, seed: *seed, fingerprint };
    let scores = match play.share {
        Share::One(shard, path) => {
            return runs.save(shard, path, &progress).map(|()| Ending::ShardSaved);
        }
        Share::Merged(paths) => runs.merge(paths)?,
        Share::All => runs.score(&progress),
    };
    let played = entrants
        .into_iter()
        .zip(scores)
        .map(|((name, tuned), score)| (name, tuned, score))
        .collect();

    let setting = Setting {
        request,
        play,
        loaded,
        bindings: &bindings,
        system: &system,
        replay: &replay,
        length,
        peak,
        scale,
    };
    let result = result::of(&setting, played, checked.accuracy);
    warnings.extend(explain::warnings(&setting, &result));
    Ok(Ending::Result(Box::new(result)))
}

/// tailfit, and then each rival.
fn enter<'a>(
    replay: &'a Replay<'_>,
    options: Options,
    rivals: &[Rival],
    progress: &Reporter,
) -> Result<Vec<(String, Tuned<'a>)>> {
    let tune = || {
        rivals
            .par_iter()
            .map(|it| Ok((it.to_string(), replay.rival(*it, progress)?)))
            .collect::<Result<Vec<_>>>()
    };
    let mut entrants = match rivals.iter().map(|rival| replay.steps_to_tune(*rival)).sum() {
        0 => tune()?,
        steps => during(progress, "Tuning the rivals", steps, tune)?,
    };
    entrants.insert(0, ("tailfit".into(), replay.tailfit(options).into()));
    Ok(entrants)
}

/// The services that `--only` leaves out.
fn others(system: &System, only: &[String]) -> Result<Vec<ServiceId>> {
    let names = || {
        system
            .app
            .services
            .iter()
            .map(|it| it.name.as_str())
            .enumerate()
            .filter(|(id, _)| system.limits[*id].is_some())
    };
    let find = |name: &String| {
        best_match(name.trim(), names()).with_context(|| {
            format!(
                "--only: no service with pods is named {name:?}; there are {}",
                listed(names().map(|it| it.1))
            )
        })
    };
    let ours: Vec<ServiceId> = only.iter().map(find).collect::<Result<_>>()?;
    Ok(names().map(|(id, _)| id).filter(|id| !ours.is_empty() && !ours.contains(id)).collect())
}
