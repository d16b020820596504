//! Reads a pool, its workload and a policy, and checks that they belong together.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{LoadProfile, MINUTE, Millis, Rps, Warning};
use tailfit_functions::Pool;
use tailfit_functions::agents::Policy;
use tailfit_inputs::{read_pool, read_workload};
use tailfit_pipeline::RATES;
use tailfit_report::figures::length;

use crate::args::functions::Files;
use crate::files;

/// Bounds the days times the functions of a replay, since even idle time takes work to simulate.
const MOST_FUNCTION_DAYS: f64 = 60.0;

impl Files {
    pub fn load(&self, warnings: &mut Vec<Warning>) -> Result<(Pool, LoadProfile)> {
        let pool = Pool::new(&read_pool(&self.config.as_path().into())?)
            .and_then(|pool| pool.check().map(|()| pool));
        let pool = pool.with_context(|| format!("{}: does not fit", self.config.display()))?;
        let workload = workload(&self.workload, &pool, warnings)?;
        let (needed, _) = pool.peak_demand(&workload);
        if needed > pool.cpu() {
            let message = format!(
                "{}: at its peak the workload needs {:.1} cores, and the pool has {}. Not all can be served. Under ma-ppo the functions of the lowest priority give way, and of those the largest.",
                self.config.display(),
                needed.0,
                pool.cpu().0
            );
            warnings.push(Warning::new("pool-small", message));
        }
        Ok((pool, workload))
    }
}

/// Reads a workload, and renames its columns to the pool's functions.
pub fn workload(path: &Path, pool: &Pool, warnings: &mut Vec<Warning>) -> Result<LoadProfile> {
    let (read, file) = (read_workload(&path.into(), warnings)?, path.display());
    let names = || pool.functions.iter().map(|it| it.name.as_str());
    let is_total_of_one = pool.functions.len() == 1 && read.columns == [LoadProfile::TOTAL];
    let owner = |column: &String| {
        if is_total_of_one { Some(0) } else { best_match(column, names().enumerate()) }
    };
    let owners: Vec<Option<usize>> = read.columns.iter().map(owner).collect();
    let used: BTreeSet<usize> = owners.iter().flatten().copied().collect();
    let (wanted, present) = (listed(names()), listed(&read.columns));
    ensure!(!used.is_empty(), "{file}: has no column for {wanted}, only {present}");

    let unused =
        listed(read.columns.iter().zip(&owners).filter(|(_, it)| it.is_none()).map(|(it, _)| it));
    let message =
        format!("{file}: the pool has no function for {unused}, so those rates are left out.");
    warnings.extend((!unused.is_empty()).then(|| Warning::new("columns-ignored", message)));
    let idle = listed(names().enumerate().filter(|(at, _)| !used.contains(at)).map(|(_, it)| it));
    let message = format!("{file}: has no column for {idle}, so no requests come for them.");
    warnings.extend((!idle.is_empty()).then(|| Warning::new("functions-idle", message)));

    let row = |(start, rates): &(Millis, Vec<Rps>)| {
        let mut own = vec![Rps::ZERO; pool.functions.len()];
        for (owner, rate) in owners.iter().zip(rates) {
            owner.iter().for_each(|at| own[*at] += *rate);
        }
        (*start, used.iter().map(|at| own[*at]).collect())
    };
    let columns = used.iter().map(|at| pool.functions[*at].name.clone()).collect();
    let workload =
        LoadProfile { columns, rows: read.rows.iter().map(row).collect(), end: read.end };
    let (peak, most) = (workload.peak(), *RATES.end());
    ensure!(peak > Rps::ZERO, "{file}: every rate is zero");
    ensure!(peak.0 <= most, "{file}: a peak of {peak} cannot be simulated; the most is {most}");
    Ok(workload)
}

/// With no path, or with `shipped`, this is the policy that comes with tailfit.
pub fn policy(path: Option<&Path>) -> Result<Policy> {
    match path.filter(|it| *it != Path::new(files::SHIPPED)) {
        Some(path) => files::open_model(path, Policy::from_bytes),
        None => Ok(Policy::shipped()?),
    }
}

/// The workload, or the longest part around its peak that the budget allows.
pub fn busiest(
    workload: LoadProfile,
    functions: usize,
    budget: f64,
    warnings: &mut Vec<Warning>,
) -> LoadProfile {
    let requests = |it: &LoadProfile| it.mean(Millis::ZERO, it.end).0 * it.end.seconds();
    let longest = MINUTE * 1440.0 * MOST_FUNCTION_DAYS / functions as f64;
    let rows = workload.rows.iter().zip(workload.totals());
    let peak =
        rows.max_by(|a, b| a.1.0.total_cmp(&b.1.0)).map_or(Millis::ZERO, |((start, _), _)| *start);
    let (mut part, mut from) = (workload.clone(), Millis::ZERO);
    while (requests(&part) > budget || part.end > longest) && part.end > MINUTE {
        let length = MINUTE * (part.end / MINUTE * 0.8).floor().max(1.0);
        from = (peak - length / 2.0).min(workload.end - length).max(Millis::ZERO);
        part = workload.part(from, from + length);
    }
    if part.end < workload.end {
        let [played, whole, from] = [part.end, workload.end, from].map(|it| length(it.seconds()));
        let message = format!(
            "Of the workload's {whole}, only the {played} around its peak are played, from {from} on.{}",
            if requests(&workload) > budget { " A larger --budget plays more." } else { "" }
        );
        warnings.push(Warning::new("replay-partial", message));
    }
    part
}
