//! `tailfit scan`: CPU and memory for every workload.

mod open;
mod render;

use anyhow::Result;
use tailfit_pipeline::{plan, scan};
use tailfit_report::html;
use tailfit_sizing::Margins;
use tailfit_sizing::backtest::Rule;

use crate::args::{self, Format, ScanFormat, ScanRival};
use crate::output::{self, Finished};
use crate::progress::Reporter;
use crate::text::Text;
use crate::wording::FLAGS;
use crate::{page, patch};
pub use render::table;

pub fn run(args: &args::Scan) -> Result<Finished> {
    let (latency, format) = (&args.latency, args.output.format());
    let files = args.traces.iter().chain(&args.manifests).chain(&args.history);
    args.report.check(files.chain(&latency.usage).chain(&latency.traffic))?;
    // The connection carries the calls to the sources that were found in the cluster.
    let connection = open::connection(args)?;
    let inputs = open::inputs(args, connection.as_ref())?;
    let rule = |it: &ScanRival| if *it == ScanRival::Krr { Rule::Krr } else { Rule::Vpa };
    let request = scan::Request {
        namespaces: &args.namespace,
        margins: Margins { cpu: args.cpu_margin, memory: args.memory_margin },
        rivals: &Vec::from_iter(args.against.iter().map(rule)),
        node_price: args.node_price,
        is_of_cluster: args.manifests.is_empty(),
        plan: plan::Request {
            objectives: &latency.slo,
            rate: latency.rps,
            policy: args.prices.policy(),
            cpu_margin: None,
            model: None,
            cache: &args.cache,
            seed: args.seed.seed,
            for_patch: false,
            with_cost_curve: args.report.report.is_some(),
            wording: FLAGS,
        },
    };
    let scanned = scan::run(inputs, &request, &Reporter::default())?;
    let (result, warnings) = (&scanned.scan, FLAGS.warnings(&scanned.diagnostics));
    let text = match format {
        ScanFormat::Table | ScanFormat::Json => None,
        ScanFormat::Csv => Some(render::csv(result)?),
        ScanFormat::Markdown => Some(render::markdown(result, &warnings)),
        ScanFormat::Patch => Some(patch::text(result.summary(), &warnings, &scanned.patch()?)),
        ScanFormat::HelmValues => {
            let (values, notes) = scanned.helm_values(&args.output.helm_path)?;
            Some(
                patch::comments(notes.into_iter().chain(patch::warning_lines(&warnings))) + &values,
            )
        }
    };
    page::save(args.report.report.as_deref(), || html::scan(result, &warnings))?;
    match text {
        Some(text) => {
            output::warn(&warnings);
            output::print(&text)?;
        }
        None => {
            let format = if format == ScanFormat::Json { Format::Json } else { Format::Table };
            output::show(format, result, &warnings, |it| table(Text::default(), it))?;
        }
    }
    page::announce(args.report.report.as_deref());
    let saves_too_much =
        args.output.fail_on_saving.zip(result.saving()).is_some_and(|(most, it)| it > most);
    let has_findings = saves_too_much || args.output.fail_on_risk && result.at_risk() > 0;
    Ok(if has_findings { Finished::Findings } else { Finished::Done })
}
