//! `tailfit replay`: a workload in closed loop, under tailfit and under its rivals.

mod render;

use std::path::PathBuf;

use anyhow::Result;
use tailfit_inputs::read_workload;
use tailfit_pipeline::plan::Request;
use tailfit_pipeline::replay::{self, Config, Outcome, ShardFile, Sharding};
use tailfit_report::html::Page;

use crate::args::{self, Format, PlanFormat};
use crate::gather::read_workloads;
use crate::output::{self, Finished};
use crate::plan::plan_and_show;
use crate::progress::Reporter;
use crate::wording::FLAGS;
use crate::{files, page};
pub use render::summarise;

pub fn run(args: &args::Replay) -> Result<Finished> {
    let inputs = || args.input.files(&args.cluster).chain(&args.workload);
    args.report.check(inputs().chain(&args.merge))?;
    args.save.iter().try_for_each(|path| files::check_writable(path, inputs()))?;
    // The small files are read first, so that a mistake in them is reported at once.
    let mut warnings = Vec::new();
    let read = |path: &PathBuf| {
        read_workload(&path.as_path().into(), &mut warnings)
            .map(|it| (path.display().to_string(), it))
    };
    let given = args.workload.as_ref().map(read).transpose()?;
    let workloads = read_workloads(&args.cluster.manifests)?;
    let mut calibrated = args.input.calibrate(&args.cluster.pairs, workloads)?;
    calibrated.node_options = args.nodes.options();
    let (profile, peak) = replay::load_profile(&calibrated, given, args.peak_rps)?;

    let request = Request {
        objectives: &args.slo,
        rate: Some(peak),
        policy: args.cluster.policy(),
        cpu_margin: Some(0.0),
        model: None,
        cache: &args.cache,
        seed: args.seed.seed,
        for_patch: false,
        with_cost_curve: false,
        wording: FLAGS,
    };
    let config = Config {
        rivals: args.rivals(),
        guaranteed: args.guaranteed,
        mismatch: args.mismatch,
        scenario: args.scenario,
        only: &args.only,
        spare_pod: args.spare_pod,
        fast_scrape: args.fast_scrape,
        budget: args.budget,
        windows: args.windows,
        sharding: match args.shard {
            Some(shard) => Sharding::Play(shard),
            None if args.merge.is_empty() => Sharding::None,
            None => Sharding::Merge(args.merge.iter().map(|it| it.as_path().into()).collect()),
        },
    };
    let (format, report) = (args.format.get(), args.report.report.as_deref());
    match replay::run(&calibrated, profile, &request, &config, &Reporter::default())? {
        (Outcome::Scored(result), diagnostics) => {
            warnings.extend(FLAGS.warnings(&diagnostics));
            let content = Page { replay: Some(&result), warnings: &warnings, ..Page::default() };
            page::write(report, &calibrated, content)?;
            output::show(format, &*result, &warnings, render::all)?;
            page::announce(report);
        }
        (Outcome::Shard(ShardFile { bytes, runs, all_runs }), _) => {
            if let Some(path) = &args.save {
                files::save(path, &bytes)?;
                output::note(format!("Saved {runs} of {all_runs} runs in {}", path.display()));
            }
        }
        // A plan for the peak explains why the objectives cannot be met.
        (Outcome::Infeasible, _) => {
            let format = if format == Format::Json { PlanFormat::Json } else { PlanFormat::Table };
            plan_and_show(&calibrated, &request, format, report, Default::default())?;
            return Ok(Finished::Infeasible);
        }
    }
    Ok(Finished::Done)
}
