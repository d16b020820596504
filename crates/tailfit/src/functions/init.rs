//! `tailfit functions init`.

use std::path::Path;

use anyhow::{Context, Result};
use tailfit_core::{LoadProfile, Millis, PoolConfig, Rps, Warning};
use tailfit_functions::Pool;
use tailfit_inputs::{read_functions, write_pool};
use tailfit_report::functions as report;

use super::load;
use crate::args::functions::Init;
use crate::text::Column::{Name, Number};
use crate::text::Text;
use crate::{files, output};

/// For a function of whose load nothing is known.
const GUESSED_RATE: Rps = Rps(1.0);

/// Writes `config` with the nodes of `pool`, and with every objective stated.
pub fn save(path: &Path, mut config: PoolConfig, pool: &Pool) -> Result<()> {
    config
        .functions
        .iter_mut()
        .zip(&pool.functions)
        .for_each(|(stated, it)| stated.objective = Some(it.objective));
    let &Pool { nodes, node_cpu, node_memory, .. } = pool;
    files::save(
        path,
        write_pool(&PoolConfig { nodes, node_cpu, node_memory, ..config })?.as_bytes(),
    )
}

pub fn run(args: &Init) -> Result<()> {
    files::check_writable(&args.save, args.workload.iter().chain([&args.table]))?;
    let (mut warnings, table) = (Vec::new(), args.table.display().to_string());
    let rows = read_functions(&args.table.as_path().into(), &mut warnings)?;
    let config = PoolConfig::without_nodes(
        rows.iter().map(|it| it.function.clone()).collect(),
        !args.no_gateway,
    );
    let pool = Pool::new(&config).context(table.clone())?;
    let workload = match &args.workload {
        Some(path) => load::workload(path, &pool, &mut warnings)?,
        None => {
            let message = format!(
                "The pool is sized for each function's mean rate, or {GUESSED_RATE} where the table has none. Give --workload to size it for the peak."
            );
            warnings.push(Warning::new("pool-guessed", message));
            LoadProfile {
                columns: rows.iter().map(|it| it.function.name.clone()).collect(),
                rows: vec![(
                    Millis::ZERO,
                    rows.iter().map(|it| it.rate.unwrap_or(GUESSED_RATE)).collect(),
                )],
                end: Millis::from_seconds(60.0),
            }
        }
    };
    let pool = pool.sized_for(&workload, args.headroom);
    pool.check().context(table)?;
    save(&args.save, config, &pool)?;

    let function = |it: &tailfit_functions::Function| report::PoolFunction {
        name: it.name.clone(),
        p99_ms: it.durations.quantile(0.99),
        objective_ms: it.objective,
    };
    let result = report::Pool {
        nodes: pool.nodes,
        node_cpu: pool.node_cpu,
        node_memory_mib: pool.node_memory,
        peak_cpu: pool.peak_demand(&workload).0,
        functions: pool.functions.iter().map(function).collect(),
    };
    output::show(args.format.get(), &result, &warnings, |it| {
        let rows = it
            .functions
            .iter()
            .map(|it| vec![it.name.clone(), it.p99_ms.to_string(), it.objective_ms.to_string()]);
        let mut text = Text::default();
        text.table(&[Name("FUNCTION"), Number("WARM P99"), Number("OBJECTIVE")], rows).lines([
            format!(
                "The peak needs {:.1} cores, and the pool has {} × {}. Edit {} to match your own.",
                it.peak_cpu.0,
                it.nodes,
                it.node_cpu.0,
                args.save.display()
            ),
        ]);
        text
    })
}
