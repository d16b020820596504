//! `tailfit plan`: the cheapest allocation that meets the objectives.

mod cautions;
mod explain;
mod patch;
mod render;
mod result;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tailfit_core::{Deployed, Objective, Rps, Warning};
use tailfit_report::html::Page;
use tailfit_report::plan::{Accuracy, Replayed};
use tailfit_report::replay::Replay;
use tailfit_services::System;
use tailfit_services::fleet::{Fleet, Policy};
use tailfit_services::model::{Method, Model};
use tailfit_services::plan::Planner;

use crate::args::{self, Format, PlanFormat};
use crate::cache::Cache;
use crate::load::{Load, Loaded};
use crate::progress::Reporter;
use crate::{Finished, accuracy, assumptions, model, output, page, replay};

/// On real nodes the CPU of a call drifts by about this share from one hour to the next.
const CPU_MARGIN: f64 = 0.1;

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

/// All that is known before the search, from which its result is explained.
struct Setting<'a> {
    request: &'a Request<'a>,
    loaded: Loaded,
    load: Load,
    fleet: Fleet,
    /// As measured.
    system: System,
    /// The share more CPU that the plan is sized for.
    margin: f64,
    /// With that margin, if there is one.
    padded: Option<System>,
    accuracy: Option<Accuracy>,
}

pub fn run(args: &args::Plan) -> Result<Finished> {
    let format = args.format.get();
    args.report.check(args.input.files(&args.cluster).chain(&args.model))?;
    let workloads = args.cluster.workloads()?;
    let is_patch = format == PlanFormat::Patch;
    let advice = "give --manifests, such as from `kubectl get deploy,sts,hpa,pdb -o json`";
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

pub fn plan(mut loaded: Loaded, request: &Request<'_>) -> Result<Finished> {
    let load = loaded.load(request.rate)?;
    let fleet = loaded.fleet(request.workloads, request.pairs, &request.policy)?;
    let system = System::new(loaded.app().clone(), fleet.limits());
    let mut warnings = std::mem::take(&mut loaded.warnings);
    warnings.extend(assumptions::throttling(&loaded));
    warnings.extend(assumptions::failures(&loaded));
    let margin = request.cpu_margin.or(loaded.traffic.as_ref().map(|_| CPU_MARGIN)).unwrap_or(0.0);
    let padded = (margin > 0.0).then(|| {
        let mut app = loaded.app().clone();
        app.add_cpu_margin(margin);
        System::new(app, fleet.limits())
    });
    let Request { objectives, seed, .. } = *request;
    let twin = accuracy::Setting {
        loaded: &loaded,
        system: &system,
        fleet: &fleet,
        objectives,
        seed,
        result: "plan",
    };
    let accuracy = accuracy::check(&twin, &warnings);
    let setting = Setting { request, loaded, load, fleet, system, margin, padded, accuracy };
    // The table opens with this instead.
    let doubt =
        setting.accuracy.as_ref().filter(|it| !it.agrees && request.format != PlanFormat::Table);
    warnings.extend(doubt.map(|it| Warning::new("twin-unconfirmed", &it.summary)));

    let progress = Reporter::default();
    let planner = Planner::new(
        setting.sized_for(),
        setting.load.rate,
        request.objectives,
        request.seed,
        &progress,
    )?;
    let given = request.model.map(|path| setting.given_models(path, &mut warnings)).transpose()?;
    warnings.extend(cautions::few_traces(&setting)?);
    let guess = assumptions::unmeasured_cpu(&setting.loaded, |id| setting.is_controlled(id));
    warnings.extend(guess.map(|message| Warning::new("cpu-guessed", message)));
    let outcome = match planner.reach() {
        Ok(reachable) => {
            let mut models = given.map_or_else(
                || {
                    request.cache.models(
                        setting.sized_for(),
                        objectives,
                        setting.load.rate,
                        seed,
                        &progress,
                        &mut warnings,
                    )
                },
                Ok,
            )?;
            planner.plan(&reachable, &mut models)
        }
        Err(unreachable) => Err(unreachable),
    };

    let format = if request.format == PlanFormat::Json { Format::Json } else { Format::Table };
    let plan = match outcome {
        Ok(plan) => plan,
        Err(unreachable) => {
            let infeasible = result::infeasible(&setting, &unreachable);
            let content =
                Page { infeasible: Some(&infeasible), warnings: &warnings, ..Page::default() };
            let written = page::write(request.report, &setting.loaded, content)?;
            if request.format == PlanFormat::Patch {
                // Nothing may reach a pipe into kubectl.
                output::warn(&warnings);
                render::infeasible(&infeasible).finish().lines().for_each(output::note);
            } else {
                output::show(format, &infeasible, &warnings, render::infeasible)?;
            }
            written.announce();
            return Ok(Finished::ObjectiveOutOfReach);
        }
    };
    let result = result::feasible(&setting, &plan, &progress)?;
    warnings.extend(cautions::of_plan(&setting, &plan, &result));
    let content = Page {
        plan: Some(&result),
        replay: request.replay,
        warnings: &warnings,
        ..Page::default()
    };
    let written = page::write(request.report, &setting.loaded, content)?;
    if request.format == PlanFormat::Patch {
        output::warn(&warnings);
        output::print(&patch::render(&setting, &plan.allocation, &result)?)?;
    } else {
        // The table opens with this instead.
        warnings.retain(|it| it.code != "cpu-guessed" || format != Format::Table);
        output::show(
            format,
            &Replayed { plan: &result, replay: request.replay },
            &warnings,
            |_| {
                let mut text = render::feasible(&setting, &result);
                request.replay.into_iter().for_each(|it| replay::summarise(it, &mut text));
                text
            },
        )?;
    }
    written.announce();
    Ok(Finished::Done)
}

impl Setting<'_> {
    fn sized_for(&self) -> &System {
        self.padded.as_ref().unwrap_or(&self.system)
    }

    fn is_controlled(&self, service: usize) -> bool {
        self.fleet.members[service].is_some()
    }

    fn is_sized(&self, service: usize) -> bool {
        self.fleet.members[service].as_ref().is_some_and(|member| !member.unmeasured)
    }

    fn given_models(&self, path: &Path, warnings: &mut Vec<Warning>) -> Result<Vec<Model>> {
        let mut model = model::open(path)?;
        let mut models = Vec::new();
        for Objective { target, .. } in self.request.objectives {
            if model.target() != target {
                let how = if model.method() == Method::QueueingGnn {
                    "is carried over to"
                } else {
                    "only steers the search for"
                };
                let message = format!(
                    "The model was trained on {}, and {how} {target}. The plan is still verified, but may not be the cheapest.",
                    model.target()
                );
                warnings.push(Warning::new("model-target-differs", message));
            }
            models.push(
                model
                    .applied_to(&self.sized_for().app, target)
                    .with_context(|| path.display().to_string())?,
            );
        }
        Ok(models)
    }
}
