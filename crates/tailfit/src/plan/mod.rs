//! `tailfit plan`: the cheapest allocation that meets the objectives.

mod cautions;
mod explain;
mod patch;
mod render;
mod result;
mod setting;

use std::path::Path;

use anyhow::{Result, ensure};
use tailfit_core::{Deployed, Objective, Rps, Warning};
use tailfit_report::html::Page;
use tailfit_report::plan::{Infeasible, Replayed};
use tailfit_report::replay::Replay;
use tailfit_services::bindings::Policy;
use tailfit_services::plan::Planner;
use tailfit_services::proposal::{Proposer, Refusal};

use crate::args::{self, Format, PlanFormat};
use crate::cache::Cache;
use crate::load::Loaded;
use crate::progress::Reporter;
use crate::{Finished, evidence, output, page, replay};
use setting::Setting;

/// What to plan, apart from the application.
pub struct Request<'a> {
    pub objectives: &'a [Objective],
    pub rate: Option<Rps>,
    pub workloads: Option<&'a [Deployed]>,
    pub pairs: &'a args::Pairs,
    pub policy: Policy,
    pub cpu_margin: Option<f64>,
    pub model: Option<&'a Path>,
    pub cache: Cache,
    pub seed: u64,
    pub format: PlanFormat,
    pub report: Option<&'a Path>,
    /// A replay of the same application, to show after the plan.
    pub replay: Option<&'a Replay>,
}

pub fn run(args: &args::Plan) -> Result<Finished> {
    let format = args.format.get();
    args.report.check(args.input.files(&args.cluster).chain(&args.model))?;
    let workloads = args.cluster.workloads()?;
    let is_patch = format == PlanFormat::Patch;
    let advice =
        "give --manifests, such as from `kubectl get deploy,sts,hpa,pdb,limitrange,quota -o json`";
    ensure!(
        !is_patch || workloads.is_some(),
        "a patch needs the real manifests that it patches; {advice}"
    );
    let rebuilt = || workloads.iter().flatten().filter(|it| is_patch && it.is_rebuilt);
    // A patch replaces an HPA's whole list of metrics.
    ensure!(
        rebuilt().all(|it| it.autoscaler.is_none()),
        "metrics show only part of an HPA, so a patch needs the real manifests; {advice}"
    );
    let mut loaded = Loaded::from_input(&args.input, &args.cluster.pairs, workloads.as_deref())?;
    let message = format!(
        "These manifests were rebuilt from the pods that ran, whose sizes may not be their templates'. For a patch that you will apply, {advice}."
    );
    loaded.warnings.extend(rebuilt().next().map(|_| Warning::new("manifests-rebuilt", message)));
    let workloads = workloads.or(loaded.workloads.take());
    let request = Request {
        objectives: &args.slo,
        rate: args.rate.rps,
        workloads: workloads.as_deref(),
        pairs: &args.cluster.pairs,
        policy: args.cluster.policy(),
        cpu_margin: args.cpu_margin,
        model: args.model.as_deref(),
        cache: Cache::new(&args.cache),
        seed: args.seed.seed,
        format,
        report: args.report.report.as_deref(),
        replay: None,
    };
    plan(loaded, &request)
}

pub fn plan(loaded: Loaded, request: &Request<'_>) -> Result<Finished> {
    let (setting, mut warnings) = Setting::new(loaded, request)?;
    let (&Request { objectives, seed, .. }, rate) = (request, setting.load.rate);
    let progress = Reporter::default();
    let as_measured = Planner::new(&setting.system, rate, objectives, seed, &progress)?;
    let given = request.model.map(|path| setting.given_models(path, &mut warnings)).transpose()?;
    let proposer = Proposer {
        system: setting.sized_for(),
        bindings: &setting.bindings,
        holds: &setting.holds,
        min_limit: request.policy.min_limit,
        rate,
        objectives,
        seed,
        progress: &progress,
    };
    let outcome = match proposer.reach() {
        Ok(()) => {
            let train = || {
                request.cache.models(
                    setting.sized_for(),
                    objectives,
                    rate,
                    seed,
                    &progress,
                    &mut warnings,
                )
            };
            proposer.propose(&mut given.map_or_else(train, Ok)?)
        }
        Err(refusal) => Err(refusal),
    };
    let proposal = match outcome {
        Ok(proposal) => proposal,
        Err(Refusal::Check(error)) => return Err(error.into()),
        Err(Refusal::Unreachable(why, limits)) => {
            return refuse(&setting, &result::infeasible(&setting, &why, &limits, None), &warnings);
        }
        Err(Refusal::Quota(excess, why)) => {
            let result = result::infeasible(&setting, &why, &setting.system.limits, Some(&excess));
            return refuse(&setting, &result, &warnings);
        }
    };
    let result = result::feasible(&setting, &as_measured, &proposal, &progress)?;
    let today = setting.bindings.today_under(&setting.system, rate);
    let grows = |id: usize| {
        proposal.plan.allocation.0[id]
            .zip(today.0[id])
            .is_some_and(|(new, old)| new.total() > old.total())
    };
    warnings.extend(evidence::warnings(&setting.gaps, &setting.system, grows));
    warnings.extend(cautions::of_plan(&setting, &as_measured, &proposal, &result));
    let content = Page {
        plan: Some(&result),
        replay: request.replay,
        warnings: &warnings,
        ..Page::default()
    };
    let written = page::write(request.report, &setting.loaded, content)?;
    if request.format == PlanFormat::Patch {
        output::warn(&warnings);
        output::print(&patch::render(&setting, &proposal, &result, &warnings)?)?;
    } else {
        // The table opens with this instead.
        warnings.retain(|it| it.code != "cpu-guessed" || request.format != PlanFormat::Table);
        let replayed = Replayed { plan: &result, replay: request.replay };
        output::show(request.text_format(), &replayed, &warnings, |_| {
            let mut text = render::feasible(&setting, &result);
            request.replay.into_iter().for_each(|it| replay::summarise(it, &mut text));
            text
        })?;
    }
    written.announce();
    Ok(Finished::Done)
}

fn refuse(setting: &Setting<'_>, result: &Infeasible, warnings: &[Warning]) -> Result<Finished> {
    let content = Page { infeasible: Some(result), warnings, ..Page::default() };
    let written = page::write(setting.request.report, &setting.loaded, content)?;
    if setting.request.format == PlanFormat::Patch {
        // Nothing may reach a pipe into kubectl.
        output::warn(warnings);
        render::infeasible(result).finish().lines().for_each(output::note);
    } else {
        output::show(setting.request.text_format(), result, warnings, render::infeasible)?;
    }
    written.announce();
    Ok(Finished::ObjectiveOutOfReach)
}

impl Request<'_> {
    fn text_format(&self) -> Format {
        if self.format == PlanFormat::Json { Format::Json } else { Format::Table }
    }
}
