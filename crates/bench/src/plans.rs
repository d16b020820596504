//! Whether plans meet their objectives on requests that no part of planning saw.

use anyhow::Result;
use tailfit_core::{Millis, Objective, Rps, hash, stats};
use tailfit_report::figures::tenths;
use tailfit_services::check::Check;

use crate::apps::Data;
use crate::store::Store;
use crate::table::print_header_with;

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let boutique_rates = [25.0, 35.0, 50.0, 70.0, 100.0, 140.0, 200.0, 250.0, 300.0, 400.0];
    let hotel_rates = [25.0, 35.0, 50.0, 70.0, 100.0, 125.0, 150.0, 200.0, 250.0, 300.0];
    let grids = [
        (data.boutique()?, boutique_rates, [180.0, 240.0, 300.0, 400.0, 500.0]),
        (data.hotel()?, hotel_rates, [200.0, 250.0, 300.0, 400.0, 500.0]),
    ];
    let titles = ["Plans", "Met", "Windows met", "Model's mean error at the plan"];
    print_header_with(&["Application"], titles);
    for (bench, rates, limits) in grids {
        let mut results: Vec<(bool, f64, f64)> = Vec::new();
        let with_limits = |rate| limits.map(|limit| (Rps(rate), Millis(limit)));
        for (rate, limit) in rates.into_iter().flat_map(with_limits) {
            let objective = Objective { limit, ..bench.objective.clone() };
            let case = format!("{}, {objective}, {rate}", bench.name);
            results.push(store.value(&case, || {
                let plan = bench.plan(store, &objective, rate, hash::text(&case))?;
                let check =
                    Check::twenty_minutes(&bench.system, rate, std::slice::from_ref(&objective))?;
                let run = check.run(&plan.allocation, hash::derive(hash::text(&case), "judge"));
                let verdict = check.verdicts(&run)[0];
                let (cpu, windows) = (plan.allocation.total(), tenths(verdict.attainment));
                eprintln!("{case}: {cpu} CPU, {}, {windows} of windows", verdict.latency);
                let error = (plan.predicted[0] / verdict.latency - 1.0).abs();
                Ok((verdict.is_met(), verdict.attainment, error))
            })?);
        }
        let met = results.iter().filter(|result| result.0).count();
        let windows = tenths(stats::mean(results.iter().map(|it| it.1)));
        let error = tenths(stats::mean(results.iter().map(|it| it.2)));
        println!("| {} | {} | {met} | {windows} | {error} |", bench.name, results.len());
    }
    Ok(())
}
