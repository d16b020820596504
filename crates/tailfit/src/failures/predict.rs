//! `tailfit failures predict`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tailfit_core::prose::{counted, listed};
use tailfit_core::{Millis, OUT_OF_MEMORY, Sequences, Warning};
use tailfit_failures::exhaustion::{Forecast, Range};
use tailfit_failures::score::likeliest;
use tailfit_failures::{DataError, Model, Outlook, Risk, forecasts};
use tailfit_report::failures::{Driver, Prediction, Predictions, TimeLeft};
use tailfit_report::figures::tenths;
use tailfit_sources::prometheus::Lookback;

use super::load;
use crate::args::Since;
use crate::args::failures::{Predict, Scope};
use crate::text::{Table, Text};
use crate::{connect, output};

pub fn run(args: &Predict) -> Result<()> {
    let mut warnings = Vec::new();
    let model = load::model(&args.model)?;
    let predictions = match &args.data {
        Some(path) => {
            let mut data = load::windows(path, &[], true)?;
            data.slot = args.slot.map(|it| Millis::from_seconds(it.as_secs_f64())).or(data.slot);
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
    let containers = args.scope.containers(&endpoint);
    let history = containers.recent(end, model.steps(), slot)?;
    let (runs, data) = model.running(&history);
    let seconds = history.slot.seconds();
    ensure!(
        !runs.is_empty() || !history.restarts.is_empty(),
        "{endpoint}: no such container has run for three slots of {seconds} s"
    );
    warnings.extend(load::data_warnings(model, &data).chain(load::unlimited(runs.into_iter())));
    let mut lookback = Lookback::default();
    let failure = lookback.update(&containers, (&history, model.steps()), end);
    let unseen = |error| {
        format!("A slow leak may go unseen, since the longer history could not be read: {error}.")
    };
    warnings.extend(failure.map(|it| Warning::new("history-unread", unseen(it))));
    let mut drivers = predict(model, &data)?.into_iter().map(|it| it.drivers);
    let prediction = |risk: Risk| {
        let likeliest = risk.probabilities.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        let advice = risk.crash_loop().map(|it| it.advice.clone()).into_iter().chain(risk.advice());
        let of_window = drivers.next().unwrap_or_default();
        Prediction {
            id: format!("{}/{}/{}", risk.namespace, risk.pod, risk.container),
            label: likeliest.map_or("Waiting", |it| &it.0).into(),
            drivers: if risk.time_left.is_some() { memory_driver(risk.is_heap) } else { of_window },
            advice: advice.reduce(|first, second| format!("{first} {second}")),
            slots_left: risk.time_left.map(|it| time_left(it.map(|time| time / history.slot))),
            seconds_left: risk.time_left.map(|it| time_left(it.map(Millis::seconds))),
            restarts: risk.outlook.as_ref().map(Outlook::name),
            cause: risk.crash_loop().map(|it| it.cause),
            probabilities: risk.probabilities.into_iter().collect(),
            warning: risk.warning,
        }
    };
    Ok(model.risks(&history, lookback.histories())?.into_iter().map(prediction).collect())
}

fn time_left(range: Range<f64>) -> TimeLeft {
    let Range { earliest, expected, latest } = range.map(|it| (it * 10.0).round() / 10.0);
    TimeLeft { earliest, expected, latest }
}

fn memory_driver(is_heap: bool) -> Vec<Driver> {
    vec![Driver { channel: if is_heap { "heap" } else { "memory_rss" }.into(), share: 1.0 }]
}

fn predict(model: &Model, data: &Sequences) -> Result<Vec<Prediction>, DataError> {
    let all = model.predict(data)?;
    let shown = Vec::from_iter(all.iter().map(|it| model.warning(it).unwrap_or(likeliest(it))));
    // The classifiers of the shipped model decide no warning, so they explain none.
    let drivers = if model.is_forecast {
        vec![Vec::new(); all.len()]
    } else {
        model.drivers(data, &shown)?
    };
    let forecasts = forecasts(data);
    let prediction = |(at, all): (usize, Vec<f64>)| {
        let forecast = forecasts[at].filter(Forecast::warns);
        let classified = model.warning(&all).map(|it| model.labels[it].clone());
        let drivers =
            drivers[at].iter().map(|it| Driver { channel: it.channel.clone(), share: it.share });
        let in_seconds =
            |(it, slot): (Forecast, Millis)| it.slots_left.map(|slots| slots * slot.seconds());
        Prediction {
            id: data.windows[at].id.clone(),
            label: model.labels[likeliest(&all)].clone(),
            warning: forecast.map(|_| OUT_OF_MEMORY.into()).or(classified),
            probabilities: model.labels.iter().cloned().zip(all).collect(),
            drivers: forecast.map_or_else(|| drivers.collect(), |it| memory_driver(it.is_heap)),
            slots_left: forecast.map(|it| time_left(it.slots_left)),
            seconds_left: forecast.zip(data.slot).map(in_seconds).map(time_left),
            ..Prediction::default()
        }
    };
    Ok(all.into_iter().enumerate().map(prediction).collect())
}

fn time_left_text(prediction: &Prediction) -> Option<String> {
    if let Some(TimeLeft { earliest, expected, latest }) = prediction.seconds_left {
        return Some(Range { earliest, expected, latest }.map(Millis::from_seconds).to_string());
    }
    let TimeLeft { earliest, expected, latest } = prediction.slots_left?;
    Some(format!("about {expected:.0} slots ({earliest:.0} to {latest:.0})"))
}

fn render(Predictions { predictions }: &Predictions) -> Text {
    let has_risk = |it: &&Prediction| it.warning.is_some() || it.cause.is_some();
    let (risky, others): (Vec<_>, Vec<_>) = predictions.iter().partition(has_risk);
    let mut table = Table::of(risky.iter().chain(&others))
        .name("ID", |it| &it.id)
        .name("LIKELIEST", |it| &it.label)
        .number("CHANCE", |it| tenths(it.probabilities.get(&it.label).copied()))
        .name("WARNING", |it| it.warning.clone().unwrap_or_default());
    if predictions.iter().any(|it| it.slots_left.is_some()) {
        table = table.name("TIME LEFT", |it| time_left_text(it).unwrap_or_default());
    }
    if predictions.iter().any(|it| it.restarts.is_some()) {
        table = table.name("RESTARTS", |it| it.restarts.unwrap_or_default());
    }
    let table = table.prose("JUDGED BY", |it| listed(it.drivers.iter().map(|it| &it.channel)));
    let advice = |it: &Prediction| Some(format!("{}: {}", it.id, it.advice.as_ref()?));
    let summary = format!("{} among {}.", counted(risky.len(), "warning"), predictions.len());
    Text::default().table(table).lines(predictions.iter().filter_map(advice)).line(summary)
}
