//! `tailfit plan`: the cheapest allocation that meets the objectives.

mod render;

use std::path::Path;

use anyhow::Result;
use tailfit_pipeline::Calibrated;
use tailfit_pipeline::plan::{self, Outcome, Request, check_patchable};
use tailfit_report::html::Page;
use tailfit_report::plan::Replayed;
use tailfit_report::replay::Replay;
use tailfit_report::scan::Scan;

use crate::args::{self, Format, PlanFormat};
use crate::gather::read_workloads;
use crate::output::{self, Finished};
use crate::page;
use crate::progress::Reporter;
use crate::replay::summarise;
use crate::text::Text;
use crate::wording::FLAGS;

pub fn run(args: &args::Plan) -> Result<Finished> {
    let format = args.format.get();
    args.report.check(args.input.files(&args.cluster).chain(&args.model).chain(&args.history))?;
    let workloads = read_workloads(&args.cluster.manifests)?;
    let request = Request {
        objectives: &args.slo,
        rate: args.rate.rps,
        policy: args.cluster.policy(),
        cpu_margin: args.cpu_margin,
        model: args.model.as_deref().map(Into::into),
        cache: &args.cache,
        seed: args.seed.seed,
        for_patch: format == PlanFormat::Patch,
        with_cost_curve: args.report.report.is_some(),
        wording: FLAGS,
    };
    if request.for_patch {
        check_patchable(workloads.as_deref())?;
    }
    let mut calibrated = args.calibrate(workloads)?;
    calibrated.node_options = args.nodes.options();
    plan_and_show(&calibrated, &request, format, args.report.report.as_deref(), Beside::default())
}

/// What the demo shows with its plan.
#[derive(Clone, Copy, Default)]
pub struct Beside<'a> {
    /// It comes before the plan.
    pub scan: Option<&'a Scan>,
    /// A replay of the same application, which comes after the plan.
    pub replay: Option<&'a Replay>,
}

pub fn plan_and_show(
    calibrated: &Calibrated,
    request: &Request<'_>,
    format: PlanFormat,
    report: Option<&Path>,
    Beside { scan, replay }: Beside<'_>,
) -> Result<Finished> {
    let progress = Reporter::default();
    let (outcome, diagnostics) = plan::run(calibrated, request, &progress)?;
    let (mut warnings, is_table) = (FLAGS.warnings(&diagnostics), format == PlanFormat::Table);
    // The table begins with the same sentence.
    warnings.retain(|it| !(is_table && it.code == "twin-unconfirmed"));
    let text_format = if is_table { Format::Table } else { Format::Json };
    let finished = match outcome {
        Outcome::Feasible(mut plan, workloads) => {
            plan.solve_ms = progress.longest_solve();
            let content =
                Page { plan: Some(&plan), replay, warnings: &warnings, ..Page::default() };
            page::write(report, calibrated, content)?;
            // The table begins with this warning too.
            let guess = warnings.extract_if(.., |it| is_table && it.code == "cpu-guessed").next();
            if format == PlanFormat::Patch {
                output::warn(&warnings);
                output::print(&render::patch(&plan, &plan::documents(&workloads)?, &warnings))?;
            } else {
                output::show(
                    text_format,
                    &Replayed { plan: &plan, replay, scan },
                    &warnings,
                    |_| {
                        let text = scan.into_iter().fold(Text::default(), crate::scan::table);
                        let text = render::feasible(text, &plan, guess.map(|it| it.message));
                        replay.into_iter().fold(text, summarise)
                    },
                )?;
            }
            Finished::Done
        }
        Outcome::Infeasible(why) => {
            let content = Page { infeasible: Some(&why), warnings: &warnings, ..Page::default() };
            page::write(report, calibrated, content)?;
            if format == PlanFormat::Patch {
                // Standard output may be piped into kubectl, so it stays empty.
                output::warn(&warnings);
                render::infeasible(&why).finish().lines().for_each(output::note);
            } else {
                output::show(text_format, &*why, &warnings, render::infeasible)?;
            }
            Finished::Infeasible
        }
    };
    page::announce(report);
    Ok(finished)
}
