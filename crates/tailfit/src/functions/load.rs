//! Reads a pool, its workload and a policy, and checks that they belong together.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tailfit_core::naming::{best_match, listed};
use tailfit_core::{Millis, Rps, Warning, Workload};
use tailfit_functions::Pool;
use tailfit_functions::agents::Policy;
use tailfit_inputs::{Source, read_pool, read_workload};

use crate::args::RATES;
use crate::args::functions::Files;

impl Files {
    pub fn load(&self, warnings: &mut Vec<Warning>) -> Result<(Pool, Workload)> {
        let pool = Pool::new(&read_pool(&self.config.as_path().into())?)
            .and_then(|pool| pool.check().map(|()| pool));
        let pool = pool.with_context(|| format!("{}: does not fit", self.config.display()))?;
        let workload = workload(&self.workload, &pool, warnings)?;
        let (needed, _) = pool.peak_demand(&workload);
        if needed > pool.cpu() {
            let message = format!(
                "{}: at its peak the workload needs {:.1} cores, and the pool has {}. Requests will miss under any controller.",
                self.config.display(),
                needed.0,
                pool.cpu().0
            );
            warnings.push(Warning::new("pool-small", message));
        }
        Ok((pool, workload))
    }
}

/// With a column for each function that has one, under that function's name.
pub fn workload(path: &Path, pool: &Pool, warnings: &mut Vec<Warning>) -> Result<Workload> {
    let (read, file) = (read_workload(&path.into(), warnings)?, path.display());
    let names = || pool.functions.iter().map(|it| it.name.as_str());
    let is_total_of_one = pool.functions.len() == 1 && read.columns == [Workload::TOTAL];
    let owner = |column: &String| {
        if is_total_of_one { Some(0) } else { best_match(column, names().enumerate()) }
    };
    let owners: Vec<Option<usize>> = read.columns.iter().map(owner).collect();
    let mut used: Vec<usize> = owners.iter().flatten().copied().collect();
    used.sort_unstable();
    used.dedup();
    ensure!(
        !used.is_empty(),
        "{file}: has no column for {}, only {}",
        listed(names()),
        listed(&read.columns)
    );

    let unused =
        listed(read.columns.iter().zip(&owners).filter(|(_, it)| it.is_none()).map(|(it, _)| it));
    let message =
        format!("{file}: the pool has no function for {unused}, so those rates are left out.");
    warnings.extend((!unused.is_empty()).then(|| Warning::new("columns-ignored", message)));
    let idle = listed(
        names().enumerate().filter(|(at, _)| used.binary_search(at).is_err()).map(|(_, it)| it),
    );
    let message = format!("{file}: has no column for {idle}, so no requests come for them.");
    warnings.extend((!idle.is_empty()).then(|| Warning::new("functions-idle", message)));

    let row = |(start, rates): &(Millis, Vec<Rps>)| {
        let mut own = vec![Rps::ZERO; pool.functions.len()];
        owners
            .iter()
            .zip(rates)
            .for_each(|(owner, rate)| owner.iter().for_each(|at| own[*at] += *rate));
        (*start, used.iter().map(|at| own[*at]).collect())
    };
    let columns = used.iter().map(|at| pool.functions[*at].name.clone()).collect();
    let workload = Workload { columns, rows: read.rows.iter().map(row).collect(), end: read.end };
    let peak = workload.peak();
    ensure!(peak > Rps::ZERO, "{file}: every rate is zero");
    ensure!(
        peak.0 <= *RATES.end(),
        "{file}: a peak of {peak} cannot be simulated; the most is {}",
        RATES.end()
    );
    Ok(workload)
}

/// With no file, or with `shipped`, the one that comes with tailfit.
pub fn policy(path: Option<&Path>) -> Result<Policy> {
    let Some(path) = path.filter(|it| *it != Path::new("shipped")) else {
        return Ok(Policy::shipped()?);
    };
    Policy::from_bytes(&Source::from(path).bytes()?).with_context(|| path.display().to_string())
}
