//! Takes live samples one by one, and always restores the pods at the end.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tailfit_core::scoring::Outcome;
use tailfit_core::{Cores, Millis, Pods, Rps, Sample, Samples, Scope, ServiceLoad, hash, stats};
use tailfit_inputs::write_samples;
use tailfit_k8s::staging::{Staging, StagingError, WorkloadState};
use tailfit_k8s::time::since_epoch;
use tailfit_sources::Interrupt;
use tailfit_sources::load::{Generator, LoadStep, TIME_OUT};

use super::cost::{SentLoad, cpu_per_call};
use super::journal::{Experiment, Journal, State};
use crate::{args, files, output};

/// The run stops after this many failed samples in a row.
const MOST_SKIPPED: usize = 3;
/// Restoring the pods gets at least this long, even if a sample gets less.
const LEAST_RESTORE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Runner<'a> {
    pub args: &'a args::Sample,
    pub cluster: Staging,
    pub generator: Generator,
    pub scope: Scope,
    /// The share of the load that is in scope.
    pub share: f64,
    /// For each service, the CPU that one pod uses with no requests.
    pub idle: Vec<Cores>,
    pub sent: Vec<SentLoad>,
    pub journal: Journal,
    pub path: PathBuf,
}

impl Runner<'_> {
    /// Returns the number of samples that were taken.
    pub fn run(&mut self, interrupt: &Interrupt) -> Result<usize> {
        self.journal.changed = true;
        self.journal.save(&self.path)?;
        let measured = self.measure_all(interrupt);
        if let Err(error) = &measured {
            output::note(format!("Stopping: {error:#}"));
        }
        restore(&mut self.journal, &self.path, self.args.staging.ready_within)?;
        let taken = self.samples().rows.len();
        ensure!(measured.is_ok(), "stopped with {taken} taken; run the same command to go on");
        ensure!(taken > 0, "no sample could be taken; delete {} to try again", self.path.display());
        self.save_samples()?;
        std::fs::remove_file(&self.path).with_context(|| self.path.display().to_string())?;
        Ok(taken)
    }

    pub fn burst(&self, index: usize, rate: Rps) -> LoadStep {
        let (staging, needed) =
            (&self.args.staging, self.args.slo.target.percentile.requests_needed());
        let seconds = staging.measure_for.as_secs_f64().max(needed as f64 / (rate.0 * self.share));
        LoadStep {
            rate,
            warm_up: Millis::from_seconds(staging.warm_up.as_secs_f64()),
            duration: Millis::from_seconds(seconds),
            seed: hash::mix(self.args.seed.seed, index as u64),
        }
    }

    fn measure_all(&mut self, interrupt: &Interrupt) -> Result<()> {
        let waiting: Vec<usize> = self.journal.waiting().map(|(index, _)| index).collect();
        let mut skipped = 0;
        for index in waiting {
            let place = format!("Sample {} of {}", index + 1, self.journal.experiments.len());
            let state = match self.measure(index, interrupt)? {
                Ok(latency) => {
                    skipped = 0;
                    let rate = self.journal.experiments[index].rate;
                    output::note(format!("{place}: {latency} at {rate}"));
                    self.journal.experiments[index].cpu_per_call = self.costs();
                    State::LatencyMs(latency)
                }
                Err(why) => {
                    skipped += 1;
                    ensure!(skipped < MOST_SKIPPED, "{skipped} samples in a row failed: {why}");
                    output::note(format!("{place} is skipped: {why}"));
                    State::Skipped
                }
            };
            self.journal.experiments[index].state = state;
            self.journal.save(&self.path)?;
            self.save_samples()?;
        }
        Ok(())
    }

    /// The inner error skips only this sample. A failed request counts as one that timed out.
    fn measure(&mut self, index: usize, interrupt: &Interrupt) -> Result<Result<Millis, String>> {
        let experiment = &self.journal.experiments[index];
        let sized = |(workload, (_, pods)): (&WorkloadState, &(Rps, Pods))| workload.sized(pods);
        let wanted: Vec<WorkloadState> =
            self.journal.original.iter().zip(&experiment.services).map(sized).collect();
        match self.cluster.apply(&wanted, self.args.staging.ready_within, interrupt) {
            Err(StagingError::NotInForce(why)) => return Ok(Err(why)),
            applied => applied?,
        }
        let burst = self.burst(index, experiment.rate);
        let began = since_epoch(jiff::Timestamp::now());
        let measurement = self.generator.run(burst, interrupt).context("interrupted")?;
        let pod_rate = |(rps, pods): &(Rps, Pods)| *rps / f64::from(pods.replicas.max(1));
        self.sent.push(SentLoad {
            times: [began, began + burst.warm_up + burst.duration],
            pod_rates: experiment.services.iter().map(pod_rate).collect(),
        });
        self.cluster
            .confirm_specs(&wanted)
            .context("something else, such as Argo CD or Flux, changed the pods during a sample")?;

        let in_scope = measurement.outcomes.iter().filter(|outcome| self.scope.0[outcome.api]);
        let mut latencies: Vec<f64> = in_scope.map(Outcome::millis).collect();
        // The cause may be too little CPU, but it may also be a broken connection to the target.
        if latencies.iter().all(|latency| latency.is_infinite()) {
            let cause = measurement.first_failure.unwrap_or_default();
            return Ok(Err(format!("no request succeeded; {cause}")));
        }
        let latency = stats::quantile(&mut latencies, self.args.slo.target.percentile.fraction());
        Ok(Ok(latency.map_or(TIME_OUT, Millis).min(TIME_OUT)))
    }

    /// What a call to each service costs now. A sample is still worth keeping without that.
    fn costs(&self) -> Vec<Option<Millis>> {
        let used = self.cluster.cpu_use(&self.journal.original).unwrap_or_default();
        let each = used.iter().zip(&self.idle).enumerate();
        each.map(|(service, (pods, idle))| cpu_per_call(&self.sent, service, pods, *idle)).collect()
    }

    fn samples(&self) -> Samples {
        let load = |(rps, pods): &(Rps, Pods)| ServiceLoad {
            rps: *rps,
            replicas: pods.replicas.into(),
            cpu: pods.request,
        };
        let row = |it: &Experiment| {
            let State::LatencyMs(latency) = it.state else { return None };
            let services = it.services.iter().map(load).collect();
            Some(Sample { latency, run: None, services, cpu_per_call: it.cpu_per_call.clone() })
        };
        Samples {
            services: self.journal.services.clone(),
            live: true,
            percentile: Some(self.args.slo.target.percentile),
            api: self.args.slo.target.api.clone(),
            rows: self.journal.experiments.iter().filter_map(row).collect(),
        }
    }

    fn save_samples(&self) -> Result<()> {
        let samples = self.samples();
        if samples.rows.is_empty() {
            return Ok(());
        }
        files::save(&self.args.save, &write_samples(&samples)?)
    }
}

/// Gives the pods their original sizes. No signal stops this.
pub fn restore(journal: &mut Journal, path: &Path, timeout: Duration) -> Result<()> {
    output::note("Putting the pods back");
    let cluster = Staging::new(Some(&journal.context), &journal.namespace)?;
    let restored =
        cluster.apply(&journal.original, timeout.max(LEAST_RESTORE_TIMEOUT), &Interrupt::default());
    restored.with_context(|| format!("THE PODS ARE NOT BACK AS THEY WERE; {} has their sizes, and the same command tries again", path.display()))?;
    journal.changed = false;
    journal.save(path)
}
