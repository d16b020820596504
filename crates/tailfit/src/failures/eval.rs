//! `tailfit failures eval`.

use anyhow::{Context, Result};
use tailfit_core::prose::listed;
use tailfit_core::{Millis, Sequences, Warning};
use tailfit_failures::Model;
use tailfit_failures::score::{self, Predictions, Tally};
use tailfit_report::failures::{Alarm, Class, Confusion, Evaluation};
use tailfit_report::figures::{percent, tenths};
use tailfit_report::html;

use super::load;
use crate::args::failures::Eval;
use crate::text::{Table, Text};
use crate::{output, page};

pub fn run(args: &Eval) -> Result<()> {
    args.report.check([&args.model, &args.data])?;
    let mut warnings = Vec::new();
    let model = load::model(&args.model)?;
    let data = load::windows(&args.data, &args.families, true)?;
    let probabilities = score::truth(&data.windows).and_then(|_| model.predict(&data));
    let result =
        evaluate(&model, &data, &probabilities.with_context(|| args.data.display().to_string())?);
    warnings.extend(load::data_warnings(&model, &data));
    let seen = model.trained_share(&data);
    let message = format!(
        "The model was trained on {} of these windows, so the figures are too good. Evaluate it on other containers, or train with --hold-out.",
        percent(seen)
    );
    warnings.extend((seen > 0.0).then(|| Warning::new("trained-on-these", message)));
    let unknown = listed(result.confusion.labels.iter().filter(|it| !model.labels.contains(it)));
    let message =
        format!("The model does not know {unknown}, so those windows all count as wrong.");
    warnings.extend((!unknown.is_empty()).then(|| Warning::new("class-unknown", message)));
    let report = args.report.report.as_deref();
    page::save(report, || html::failures(&result, &warnings))?;
    output::show(args.format.get(), &result, &warnings, render)?;
    page::announce(report);
    Ok(())
}

pub fn evaluate(model: &Model, data: &Sequences, probabilities: &[Vec<f64>]) -> Evaluation {
    let predictions = Predictions { windows: &data.windows, labels: &model.labels, probabilities };
    let confusion = predictions.confusion();
    let class = |(label, tally): (&String, Tally)| Class {
        label: label.clone(),
        recall: tally.recall(),
        precision: tally.precision(),
    };
    let alarm = |label: &str| {
        let (scores, threshold) =
            (predictions.container_scores(label), model.thresholds.get(label).copied());
        let tally = scores.tally(threshold.unwrap_or(f64::INFINITY));
        Alarm {
            label: label.into(),
            threshold,
            failed: tally.actual,
            caught: tally.caught,
            false_alarms: tally.false_alarms,
            recall: tally.recall(),
            precision: tally.precision(),
            lead_s: threshold.and_then(|it| scores.lead(it)).map(Millis::seconds),
        }
    };
    Evaluation {
        windows: data.windows.len(),
        containers: data.containers(),
        accuracy: confusion.accuracy(),
        macro_f1: confusion.macro_f1(),
        majority_accuracy: confusion.majority(),
        calibration_error: predictions.calibration_error(),
        classes: confusion.labels.iter().zip(confusion.tallies()).map(class).collect(),
        alarms: score::failures(&confusion.labels).into_iter().map(alarm).collect(),
        confusion: Confusion { labels: confusion.labels, counts: confusion.counts },
    }
}

fn render(result: &Evaluation) -> Text {
    let Confusion { labels, counts } = &result.confusion;
    let mut table = Table::of(result.classes.iter().zip(counts))
        .name("TRUE \\ PREDICTED", |(class, _)| &class.label);
    for (at, label) in labels.iter().enumerate() {
        table = table.number(label, |(_, counts)| counts[at]);
    }
    table = table
        .number("RECALL", |(class, _)| tenths(class.recall))
        .number("PRECISION", |(class, _)| tenths(class.precision));
    let verdicts = result.alarms.iter().map(Alarm::verdict);
    Text::default().line(result.headline()).table(table).lines(verdicts)
}
