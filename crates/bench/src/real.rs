//! The three models and two plain rivals on latencies measured on a real cluster.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use rayon::prelude::*;
use tailfit_core::progress::Silent;
use tailfit_core::{App, Millis, Percentile, Sample, Samples, Target, stats};
use tailfit_services::model::{Evaluation, Method, Training};

use crate::apps::Data;
use crate::store::Store;
use crate::table::print_header_with;

const SLOW: Millis = Millis(500.0);
const NEIGHBOURS: usize = 25;

#[derive(Clone, Copy, Debug)]
enum Predictor {
    Model(Method),
    /// The training median, which has the least log error there of any constant.
    Constant,
    /// The median of all six runs: the best single constant, chosen with hindsight.
    Hindsight(Millis),
    /// The median of the training rows nearest in peak utilisation.
    Neighbours,
}

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let app = data.boutique_recording()?.0.app;
    let (training, test) = (data.samples("train")?, data.samples("test")?);
    let all =
        Samples { rows: [training.rows.clone(), test.rows.clone()].concat(), ..training.clone() };
    let runs: BTreeSet<&str> = all.rows.iter().filter_map(|row| row.run.as_deref()).collect();
    let part = |run: &str, inside: bool| {
        let rows = all.rows.iter().filter(|row| (row.run.as_deref() == Some(run)) == inside);
        Samples { rows: rows.cloned().collect(), ..all.clone() }
    };
    let mut splits: Vec<(&str, Samples, Samples)> =
        runs.iter().map(|run| (*run, part(run, false), part(run, true))).collect();
    splits.push(("test", training, test));

    let titles = runs.iter().copied().chain(["Mean", "Slow rows caught", "False alarms"]);
    print_header_with(&["Predictor"], titles);
    let hindsight = Predictor::Hindsight(median(&all.rows.iter().collect::<Vec<_>>()));
    let plain = [Predictor::Constant, hindsight, Predictor::Neighbours];
    for predictor in Method::ALL.map(Predictor::Model).into_iter().chain(plain) {
        let evaluate = |(name, training, test): &(&str, Samples, Samples)| {
            let key = format!("real {predictor:?} {name}");
            let predicted = store.value(&key, || predictor.predict(&app, training, test))?;
            let measured = test.rows.iter().map(|row| row.latency).collect();
            Ok(Evaluation { predicted, measured, margin: 1.0 })
        };
        let mut evaluations: Vec<Evaluation> =
            splits.par_iter().with_max_len(1).map(evaluate).collect::<Result<_>>()?;
        let fixed = evaluations.pop().context("there are no splits")?;
        let mut errors: Vec<f64> = evaluations.iter().map(Evaluation::mean_log_error).collect();
        errors.push(stats::mean(errors.clone()));
        let flagged = |slow: bool| {
            let pairs = fixed.predicted.iter().zip(&fixed.measured);
            let rows = pairs.filter(|(_, measured)| (**measured > SLOW) == slow);
            let flagged = rows.clone().filter(|(predicted, _)| **predicted > SLOW);
            format!("{} of {}", flagged.count(), rows.count())
        };
        let errors: Vec<String> = errors.iter().map(|error| format!("{error:.3}")).collect();
        let [caught, false_alarms] = [true, false].map(flagged);
        println!("| {} | {} | {caught} | {false_alarms} |", predictor.name(), errors.join(" | "));
    }
    Ok(())
}

impl Predictor {
    fn name(self) -> &'static str {
        match self {
            Self::Model(method) => method.name(),
            Self::Constant => "Training median",
            Self::Hindsight(_) => "Best constant, with hindsight",
            Self::Neighbours => "Nearest neighbours",
        }
    }

    fn predict(self, app: &App, training: &Samples, test: &Samples) -> Result<Vec<Millis>> {
        let (visits, cpu) = (app.visits(), app.cpu_per_request());
        let cost = |id: usize| cpu[id] / visits[id];
        let ids = training.services.iter().map(|name| app.service_id(name));
        let costs: Vec<Millis> = ids.map(|id| id.map_or(Millis::ZERO, cost)).collect();
        let peak = |row: &Sample| {
            let loads = row.services.iter().zip(&costs);
            loads.map(|(it, cost)| it.rps * *cost / (it.cpu * it.replicas)).fold(0.0, f64::max)
        };
        let mut known: Vec<&Sample> = training.rows.iter().collect();
        Ok(match self {
            Self::Model(method) => {
                let target = Target::overall(Percentile::try_from(90.0)?);
                let mut model = Training::new(method, target, 0).run(app, training, &Silent)?;
                model.evaluate(test)?.predicted
            }
            Self::Constant => vec![median(&known); test.rows.len()],
            Self::Hindsight(constant) => vec![constant; test.rows.len()],
            Self::Neighbours => {
                let nearest = |row: &Sample| {
                    let distance = |other: &Sample| (peak(other) - peak(row)).abs();
                    known.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
                    median(&known[..NEIGHBOURS])
                };
                test.rows.iter().map(nearest).collect()
            }
        })
    }
}

fn median(rows: &[&Sample]) -> Millis {
    let mut latencies: Vec<f64> = rows.iter().map(|row| row.latency.0).collect();
    Millis(stats::quantile(&mut latencies, 0.5).unwrap_or(0.0))
}
