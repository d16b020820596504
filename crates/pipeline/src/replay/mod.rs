//! Plays a load profile in closed loop, under tailfit and under its rivals.

mod best_rival;
mod context;
mod explain;
mod result;
mod shards;

use rayon::prelude::*;
use tailfit_core::naming::best_match;
use tailfit_core::progress::{Progress, during};
use tailfit_core::prose::listed;
use tailfit_core::{Deployed, LoadProfile, Millis, Rps, ServiceId};
use tailfit_replay::{Coverage, Replay, Rival, Scenario, Setup, Tuned};
use tailfit_report::replay as report;
use tailfit_services::control::{Options, Sizer};
use tailfit_services::plan::Planner;
use tailfit_services::{Limits, System};

use crate::error::{Error, Result};
use crate::evidence::Evidence;
use crate::load::RateOrigin;
use crate::plan::Request;
use crate::train::fingerprint;
use crate::{Calibrated, Diagnostic, Load, RATES, accuracy};
pub use context::Config;
use context::Context;
use shards::Runs;
pub use shards::{Shard, ShardFile, Sharding};

/// How a replay ended.
pub enum Outcome {
    /// All runs were played or merged.
    Scored(Box<report::Replay>),
    /// The runs of one shard were played.
    Shard(ShardFile),
    /// No allocation meets the objectives at the peak.
    Infeasible,
}

/// The profile to play, and its peak. It is the `given` one, with its file's name, or else the rates
/// in the metrics. It is scaled to `wanted_peak`.
pub fn load_profile(
    calibrated: &Calibrated,
    given: Option<(String, LoadProfile)>,
    wanted_peak: Option<Rps>,
) -> Result<(LoadProfile, Rps)> {
    let measured = || {
        let whole = &calibrated.traffic.as_ref().filter(|it| it.whole.seconds >= 60.0)?.whole;
        let rates = Some(calibrated.front_door_rates(whole)).filter(|it| !it.is_empty())?;
        let step = Millis::from_seconds(whole.seconds / rates.len() as f64);
        Some(("the metrics".into(), LoadProfile::stepped(step, rates)))
    };
    let (name, mut profile) = given.or_else(measured).ok_or(Error::NoLoadProfile)?;
    let load = tailfit_replay::Load::new(profile.clone(), calibrated.app(), &mut Vec::new());
    let peak = load.map_err(Error::in_file(&name))?.workload.peak();
    profile.scale(wanted_peak.map_or(1.0, |wanted| wanted / peak));
    match wanted_peak.unwrap_or(peak) {
        _ if peak <= Rps::ZERO => Err(Error::in_file(name)(Error::ZeroLoad)),
        peak if RATES.contains(&peak.0) => Ok((profile, peak)),
        peak => Err(Error::in_file(name)(Error::PeakOutOfRange(peak))),
    }
}

/// Checks the twin, trains the models, tunes the rivals, and plays the profile.
pub fn run(
    calibrated: &Calibrated,
    profile: LoadProfile,
    request: &Request<'_>,
    config: &Config<'_>,
    progress: &dyn Progress,
) -> Result<(Outcome, Vec<Diagnostic>)> {
    let (&Request { objectives, seed, .. }, &Config { scenario, mismatch, spare_pod, .. }) =
        (request, config);
    let (mut diagnostics, mut warnings) = (calibrated.diagnostics.clone(), Vec::new());
    let change: fn(&mut Deployed) = if config.guaranteed { Deployed::guarantee } else { |_| {} };
    let bindings = &calibrated.bind_changed(change, &request.policy, &mut diagnostics)?;
    let system = &calibrated.replayed_system(bindings);
    let options = Options { others: others(system, config.only)?, spare_pod };
    let mut load = tailfit_replay::Load::new(profile, &system.app, &mut warnings)?;
    diagnostics.extend(calibrated.throttling_warnings());
    diagnostics.extend(calibrated.failure_warning());
    diagnostics.extend(Diagnostic::all(warnings));

    let (length, peak) = (load.workload.end, load.workload.peak());
    let budget = config.budget.unwrap_or(Coverage::usual_budget(system));
    let coverage = match config.windows {
        Some(count) => Coverage::windows(&load.workload, count.into(), budget),
        None => Coverage::choose(&mut load.workload, budget),
    };
    let (scale, [low, high]) = (coverage.scale, load.range());
    // A load that is scaled down never reaches the bounds on replicas, so check them at the real peak.
    let overflows = |(id, limits): (usize, &Option<Limits>)| {
        limits.is_some_and(|it| system.load(id, peak) > it.max_cpu * f64::from(it.max_replicas))
    };
    if scale < 1.0 && system.limits.iter().enumerate().any(overflows)
        || Planner::new(system, high, objectives, seed, progress)?.reach().is_err()
    {
        return Ok((Outcome::Infeasible, diagnostics));
    }
    let rates = [if scenario == Some(Scenario::Surge) { low.min(high / 2.0) } else { low }, high];
    let models =
        request.trainer(progress).models(system, Sizer::training_rate(rates), &mut diagnostics)?;
    let sizer = Sizer::new(system, objectives, models, rates, seed, progress)?;
    let flags =
        (&config.rivals, mismatch, scenario, &options.others, spare_pod, config.fast_scrape);
    let inputs = (&system.app, &bindings.services, &load, &coverage, objectives, seed, flags);
    let fingerprint = match config.sharding {
        Sharding::None => String::new(),
        _ => fingerprint(format_args!("{inputs:?}")),
    };

    // The metrics show the pods as they really are, even where `guaranteed` changes them.
    let real = &calibrated.bind(&request.policy, &mut Vec::new())?;
    let checked = &accuracy::check(calibrated, system, real, objectives, seed);
    let evidence = Evidence {
        calibrated,
        system,
        bindings: real,
        load: Load { rate: peak, origin: RateOrigin::Given },
        objectives,
        checked,
        for_patch: false,
    };
    let holds = evidence.holds(&evidence.gaps()?);
    let setup = Setup { bindings, load, coverage, scenario, mismatch, seed };
    let replay = Replay::new(setup, sizer)?.with_patch_rules(holds, request.policy.min_limit);
    let replay = &replay.with_fast_scrape(config.fast_scrape);
    let controllers = tune(replay, options, &config.rivals, progress)?;
    let candidates = controllers.iter().map(|(_, it)| &it.candidate).collect();
    let runs = Runs { replay, candidates, seed, fingerprint };
    let scores = match &config.sharding {
        Sharding::None => runs.score(progress),
        Sharding::Play(shard) => {
            return Ok((Outcome::Shard(runs.play(*shard, progress)?), diagnostics));
        }
        Sharding::Merge(files) => runs.merge(files)?,
    };
    let context =
        Context { request, config, calibrated, bindings, system, replay, length, peak, scale };
    let result =
        result::of(&context, &controllers, &scores, checked.report("replay", request.wording));
    diagnostics.extend(explain::warnings(&context, &result));
    Ok((Outcome::Scored(Box::new(result)), diagnostics))
}

/// Each controller with its name: tailfit, and then the tuned rivals.
fn tune<'a>(
    replay: &'a Replay<'_>,
    options: Options,
    rivals: &[Rival],
    progress: &dyn Progress,
) -> Result<Vec<(String, Tuned<'a>)>> {
    let tune_one = |it: &Rival| Ok((it.to_string(), replay.rival(*it, progress)?));
    let tune_all = || rivals.par_iter().map(tune_one).collect::<Result<Vec<_>>>();
    let mut controllers = match rivals.iter().map(|rival| replay.steps_to_tune(*rival)).sum() {
        0 => tune_all()?,
        steps => during(progress, "Tuning the rivals", steps, tune_all)?,
    };
    controllers.insert(0, ("tailfit".into(), replay.tailfit(options).into()));
    Ok(controllers)
}

/// The services with pods that `only` leaves out.
fn others(system: &System, only: &[String]) -> Result<Vec<ServiceId>> {
    let all = system.app.services.iter().map(|it| it.name.as_str()).enumerate();
    let names = || all.clone().filter(|(id, _)| system.limits[*id].is_some());
    let find = |name: &String| {
        let services = listed(names().map(|it| it.1));
        best_match(name.trim(), names())
            .ok_or(Error::UnknownService { name: name.clone(), services })
    };
    let ours: Vec<ServiceId> = only.iter().map(find).collect::<Result<_>>()?;
    Ok(names().map(|(id, _)| id).filter(|id| !ours.is_empty() && !ours.contains(id)).collect())
}
