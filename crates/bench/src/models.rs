//! The three models on twin samples, by the number that they are trained on.

use anyhow::Result;
use rayon::prelude::*;
use tailfit_core::{Millis, Samples};
use tailfit_report::figures::tenths;
use tailfit_services::model::{Evaluation, Method};

use crate::apps::Data;
use crate::store::Store;
use crate::table::print_header_with;

const SIZES: [usize; 4] = [30, 100, 400, 1600];
const TEST_SIZE: usize = 600;
/// Training samples are drawn with seed 0.
const TEST_SEED: u64 = 1;

pub fn run(data: &Data, store: &Store) -> Result<()> {
    for bench in [data.boutique()?, data.hotel()?] {
        let training = bench.samples(store, SIZES[SIZES.len() - 1], 0)?;
        let mut test = bench.samples(store, TEST_SIZE, TEST_SEED)?;
        test.rows.retain(|row| row.latency < bench.objective.limit * 3.0);
        println!(
            "\n{}, {} around {}: {} of {TEST_SIZE} test samples are under 3 times the objective. The best constant's error is {}.",
            bench.name,
            bench.objective,
            bench.rate,
            test.rows.len(),
            tenths(best_constant_error(&test)),
        );
        let cases: Vec<(usize, Method)> =
            SIZES.into_iter().flat_map(|size| Method::ALL.map(|method| (size, method))).collect();
        let score = |&(size, method): &(usize, Method)| {
            store.value(&format!("score {} {size} {method}", bench.name), || {
                let first = Samples { rows: training.rows[..size].to_vec(), ..training.clone() };
                Ok(cell(&bench.train(method, None, &first)?.evaluate(&test)?))
            })
        };
        let cells: Vec<String> =
            cases.par_iter().with_max_len(1).map(score).collect::<Result<_>>()?;
        print_header_with(&["Samples"], Method::ALL);
        for (size, row) in SIZES.iter().zip(cells.chunks(Method::ALL.len())) {
            println!("| {size} | {} |", row.join(" | "));
        }
    }
    Ok(())
}

/// The mean error, and in brackets the share that the bound covers.
fn cell(evaluation: &Evaluation) -> String {
    format!("{} ({})", tenths(evaluation.mean_error()), tenths(evaluation.bound_coverage()))
}

/// Chosen with hindsight on the test rows. The best constant is always one of the measurements.
fn best_constant_error(test: &Samples) -> f64 {
    let measured: Vec<Millis> = test.rows.iter().map(|row| row.latency).collect();
    let error = |constant: &Millis| {
        let predicted = vec![*constant; measured.len()];
        Evaluation { predicted, measured: measured.clone(), margin: 1.0 }.mean_error()
    };
    measured.iter().map(error).fold(f64::INFINITY, f64::min)
}
