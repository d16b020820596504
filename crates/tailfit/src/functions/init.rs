//! `tailfit functions init`.

use std::path::Path;

use anyhow::{Context, Result};
use tailfit_core::{LoadProfile, Millis, PoolConfig, Rps, Warning};
use tailfit_functions::Pool;
use tailfit_inputs::{read_functions, write_pool};
use tailfit_report::functions as report;

use super::load;
use crate::args::functions::Init;
use crate::text::{Table, Text};
use crate::{files, output};

/// For a function of whose load nothing is known.
const GUESSED_RATE: Rps = Rps(1.0);

/// Writes `config` with the nodes of `pool`, and with every objective stated.
pub fn save(path: &Path, mut config: PoolConfig, pool: &Pool) -> Result<()> {
    for (stated, function) in config.functions.iter_mut().zip(&pool.functions) {
        stated.objective = Some(function.objective);
    }
    let &Pool { nodes, node_cpu, node_memory, .. } = pool;
    let yaml = write_pool(&PoolConfig { nodes, node_cpu, node_memory, ..config })?;
    files::save(path, yaml.as_bytes())
}

pub fn run(args: &Init) -> Result<()> {
    files::check_writable(&args.save, args.workload.iter().chain([&args.table]))?;
    let (mut warnings, table) = (Vec::new(), args.table.display().to_string());
    let rows = read_functions(&args.table.as_path().into(), &mut warnings)?;
    let functions = rows.iter().map(|it| it.function.clone()).collect();
    let config = PoolConfig::without_nodes(functions, !args.no_gateway);
    let pool = Pool::new(&config).context(table.clone())?;
    let workload = match &args.workload {
        Some(path) => load::workload(path, &pool, &mut warnings)?,
        None => {
            let message = format!(
                "The pool is sized for each function's mean rate, or {GUESSED_RATE} where the table has none. Give --workload to size it for the peak."
            );
            warnings.push(Warning::new("pool-guessed", message));
            let columns = rows.iter().map(|it| it.function.name.clone()).collect();
            let rates = rows.iter().map(|it| it.rate.unwrap_or(GUESSED_RATE)).collect();
            let end = Millis::from_seconds(60.0);
            LoadProfile { columns, rows: vec![(Millis::ZERO, rates)], end }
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
        let table = Table::of(&it.functions)
            .name("FUNCTION", |it| &it.name)
            .number("WARM P99", |it| it.p99_ms)
            .number("OBJECTIVE", |it| it.objective_ms);
        let (peak, file) = (it.peak_cpu.0, args.save.display());
        let summary = format!(
            "The peak needs {peak:.1} cores, and the pool has {} × {}. Edit {file} to match your own.",
            it.nodes, it.node_cpu.0
        );
        Text::default().table(table).line(summary)
    })
}
