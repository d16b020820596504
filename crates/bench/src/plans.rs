//! Whether plans meet their objectives on requests that no part of planning saw.

use anyhow::Result;
use tailfit_core::{Millis, Objective, Rps, hash, stats};
use tailfit_report::figures::tenths;
use tailfit_services::check::Check;

use crate::apps::Data;
use crate::store::Store;

pub fn run(data: &Data, store: &Store) -> Result<()> {
    let grids = [
        (
            data.boutique()?,
            [25.0, 35.0, 50.0, 70.0, 100.0, 140.0, 200.0, 250.0, 300.0, 400.0],
            [180.0, 240.0, 300.0, 400.0, 500.0],
        ),
        (
            data.hotel()?,
            [25.0, 35.0, 50.0, 70.0, 100.0, 125.0, 150.0, 200.0, 250.0, 300.0],
            [200.0, 250.0, 300.0, 400.0, 500.0],
        ),
    ];
    crate::print_header(&[
        "Application",
        "Plans",
        "Met",
        "Windows met",
        "Model's mean error at the plan",
    ]);
    for (subject, rates, limits) in grids {
        let mut results: Vec<(bool, f64, f64)> = Vec::new();
        for (rate, limit) in
            rates.into_iter().flat_map(|rate| limits.map(|limit| (Rps(rate), Millis(limit))))
        {
            let objective = Objective { limit, ..subject.objective.clone() };
            let case = format!("{}, {objective}, {rate}", subject.name);
            results.push(store.value(&case, || {
                let plan = subject.plan(store, &objective, rate, hash::text(&case))?;
                let check =
                    Check::twenty_minutes(&subject.system, rate, std::slice::from_ref(&objective))?;
                let verdict = check.verdicts(
                    &check.run(&plan.allocation, hash::derive(hash::text(&case), "judge")),
                )[0];
                eprintln!(
                    "{case}: {} CPU, {}, {} of windows",
                    plan.allocation.total(),
                    verdict.latency,
                    tenths(verdict.attainment)
                );
                Ok((
                    verdict.is_met(),
                    verdict.attainment,
                    (plan.predicted[0] / verdict.latency - 1.0).abs(),
                ))
            })?);
        }
        let met = results.iter().filter(|result| result.0).count();
        let (windows, error) =
            (stats::mean(results.iter().map(|r| r.1)), stats::mean(results.iter().map(|r| r.2)));
        println!(
            "| {} | {} | {met} | {} | {} |",
            subject.name,
            results.len(),
            tenths(windows),
            tenths(error)
        );
    }
    Ok(())
}
