//! `tailfit failures predict`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tailfit_core::prose::{counted, listed};
use tailfit_core::{Sequences, Warning};
use tailfit_failures::score::likeliest;
use tailfit_failures::{DataError, Model};
use tailfit_report::failures::{Driver, Prediction, Predictions};
use tailfit_report::figures::tenths;

use super::load;
use crate::args::Since;
use crate::args::failures::{Predict, Scope};
use crate::text::{Table, Text};
use crate::{connect, output};

pub fn run(args: &Predict) -> Result<()> {
    let mut warnings = Vec::new();
    let model = load::model(&args.model, &mut warnings)?;
    let predictions = match &args.data {
        Some(path) => {
            let data = load::windows(path, &[], true)?;
            let Scope { namespace, container, until, .. } = &args.scope;
            if namespace.is_some() || container.is_some() || until.is_some() {
                let message = "--namespace, --container and --until are only for --prometheus.";
                warnings.push(Warning::new("flags-ignored", message));
            }
            warnings.extend(load::data_warnings(&model, &data));
            predict(&model, &data).with_context(|| path.display().to_string())?
        }
        None => live(args, &load::checked_for_live(model, &args.model)?, &mut warnings)?,
    };
    output::show(args.format.get(), &Predictions { predictions }, &warnings, render)
}

fn live(args: &Predict, model: &Model, warnings: &mut Vec<Warning>) -> Result<Vec<Prediction>> {
    let endpoint = args.scope.access.prometheus(args.prometheus.as_deref().unwrap_or_default())?;
    let end = connect::range(Since::Before(Duration::from_secs(1)), args.scope.until)?.end;
    let slot = model.slot.unwrap_or_default();
    let history = args.scope.containers(&endpoint).recent(end, model.steps(), slot)?;
    let (runs, data) = model.running(&history);
    let seconds = history.slot.seconds();
    ensure!(
        !runs.is_empty(),
        "{endpoint}: no such container has run for three slots of {seconds} s"
    );
    warnings.extend(load::data_warnings(model, &data).chain(load::unlimited(runs.into_iter())));
    let mut predictions = predict(model, &data)?;
    for (prediction, risk) in predictions.iter_mut().zip(model.risks(&history)?) {
        (prediction.advice, prediction.warning) = (risk.advice(), risk.warning);
    }
    Ok(predictions)
}

fn predict(model: &Model, data: &Sequences) -> Result<Vec<Prediction>, DataError> {
    let all = model.predict(data)?;
    let shown = Vec::from_iter(all.iter().map(|it| model.warning(it).unwrap_or(likeliest(it))));
    let drivers = model.drivers(data, &shown)?;
    let each =
        data.windows.iter().zip(all).zip(drivers).map(|((window, all), drivers)| Prediction {
            id: window.id.clone(),
            label: model.labels[likeliest(&all)].clone(),
            warning: model.warning(&all).map(|it| model.labels[it].clone()),
            probabilities: model.labels.iter().cloned().zip(all).collect(),
            drivers: drivers
                .into_iter()
                .map(|it| Driver { channel: it.channel, share: it.share })
                .collect(),
            advice: None,
        });
    Ok(each.collect())
}

fn render(Predictions { predictions }: &Predictions) -> Text {
    let chance = |it: &Prediction, label: &String| tenths(it.probabilities.get(label).copied());
    let warning =
        |it: &Prediction| it.warning.as_ref().map(|label| format!("{label} {}", chance(it, label)));
    let table = Table::of(predictions)
        .name("ID", |it| &it.id)
        .name("LIKELIEST", |it| &it.label)
        .number("CHANCE", |it| chance(it, &it.label))
        .name("WARNING", |it| warning(it).unwrap_or_default())
        .prose("JUDGED BY", |it| listed(it.drivers.iter().map(|it| &it.channel)));
    let advice = |it: &Prediction| Some(format!("{}: {}", it.id, it.advice.as_ref()?));
    let warned = predictions.iter().filter(|it| it.warning.is_some()).count();
    let summary = format!("{} among {}.", counted(warned, "warning"), predictions.len());
    Text::default().table(table).lines(predictions.iter().filter_map(advice)).line(summary)
}
