//! From the user's files to a calibrated application.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tailfit_core::{App, Deployed, Rps, Warning};
use tailfit_inputs::{Source, read_manifests, read_traces, read_usage};
use tailfit_services::fleet::{Fleet, Policy};
use tailfit_traces::{Calibration, Collector, Recording, calibrate};

use crate::args::{Cluster, Input, Pairs, RATES};

/// What the traces and the usage say.
pub struct Loaded {
    /// Its application is calibrated.
    pub recording: Recording,
    pub calibration: Calibration,
    pub warnings: Vec<Warning>,
}

/// The load to work at, and where the figure came from.
pub struct Load {
    pub rate: Rps,
    pub origin: RateOrigin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RateOrigin {
    Flag,
    Usage,
    SampledTraces,
    TracesAsTheyAre,
}

pub fn sources(paths: &[PathBuf]) -> Vec<Source> {
    paths.iter().map(|path| path.as_path().into()).collect()
}

impl Loaded {
    pub fn from_input(input: &Input) -> Result<Self> {
        Self::from_paths(&input.traces, input.usage.as_deref())
    }

    pub fn from_paths(traces: &[PathBuf], usage: Option<&Path>) -> Result<Self> {
        Self::new(&sources(traces), usage.map(Source::from))
    }

    pub fn new(traces: &[Source], usage: Option<Source>) -> Result<Self> {
        let mut warnings = Vec::new();
        // A mistake in the small file should not wait for the large one.
        let usage = usage
            .map(|source| read_usage(&source, &mut warnings).map(|rows| (source, rows)))
            .transpose()?;
        let mut collector = Collector::default();

        for source in traces {
            warnings.extend(read_traces(source, &mut collector)?);
        }
        let names: Vec<String> = traces.iter().map(Source::to_string).collect();
        let mut recording = collector.finish().with_context(|| names.join(", "))?;
        let mut calibration = match usage {
            Some((source, rows)) => {
                calibrate(&mut recording.app, &rows).with_context(|| source.to_string())?
            }
            None => Calibration {
                usage: vec![None; recording.app.services.len()],
                ..Calibration::default()
            },
        };
        warnings.append(&mut recording.warnings);
        warnings.append(&mut calibration.warnings);
        Ok(Self { recording, calibration, warnings })
    }

    pub fn app(&self) -> &App {
        &self.recording.app
    }

    /// The given rate, or else the larger of what the traces and the usage show.
    pub fn load(&mut self, given: Option<Rps>) -> Result<Load> {
        let traced = self.recording.rate;
        let (rate, origin) = match (given, self.calibration.rate, traced) {
            (Some(rate), ..) => (rate, RateOrigin::Flag),
            (None, Some(rate), _) if Some(rate) >= traced => (rate, RateOrigin::Usage),
            (None, _, Some(rate)) if self.recording.sampling_stated => {
                (rate, RateOrigin::SampledTraces)
            }
            (None, _, Some(rate)) => (rate, RateOrigin::TracesAsTheyAre),
            (None, _, None) => {
                bail!("the traces do not span enough time to show a rate; give one with --rps")
            }
        };
        ensure!(
            RATES.contains(&rate.0),
            "the input shows {rate}, which cannot be simulated; give a rate with --rps"
        );
        if origin == RateOrigin::TracesAsTheyAre {
            let message = format!(
                "The traces do not say how they were sampled, so the real load may be far above the {rate} that they show. Give it with --rps."
            );
            self.warnings.push(Warning::new("sampling-unknown", message));
        }
        Ok(Load { rate, origin })
    }

    pub fn fleet(
        &mut self,
        workloads: Option<&[Deployed]>,
        pairs: &Pairs,
        policy: &Policy,
    ) -> Result<Fleet> {
        ensure!(
            workloads.is_some() || pairs.map.is_empty(),
            "--map pairs services with workloads, so it needs manifests"
        );
        let workloads = workloads.map(|all| pairs.in_namespace(all)).transpose()?;
        let mut fleet = Fleet::new(
            self.app(),
            &self.calibration.usage,
            workloads.as_deref(),
            &pairs.map,
            policy,
        )?;
        self.warnings.append(&mut fleet.warnings);
        Ok(fleet)
    }
}

impl Pairs {
    /// A workload that states no namespace may be in any.
    fn in_namespace(&self, workloads: &[Deployed]) -> Result<Vec<Deployed>> {
        let Some(wanted) = &self.namespace else { return Ok(workloads.to_vec()) };
        let fits =
            |workload: &&Deployed| workload.namespace.as_ref().is_none_or(|own| own == wanted);
        let chosen: Vec<Deployed> = workloads.iter().filter(fits).cloned().collect();
        ensure!(!chosen.is_empty(), "the manifests have no workload in the namespace {wanted:?}");
        Ok(chosen)
    }
}

impl Cluster {
    pub fn workloads(&self) -> Result<Option<Vec<Deployed>>> {
        let read = || read_manifests(&sources(&self.manifests));
        Ok((!self.manifests.is_empty()).then(read).transpose()?)
    }

    pub fn policy(&self) -> Policy {
        Policy {
            pod_cpu: self.pod_cpu,
            keep_pod_size: self.keep_pod_size,
            min_pod_cpu: self.min_pod_cpu,
            max_utilization: self.max_utilization,
            core_hour_price: self.cpu_price,
            gibibyte_hour_price: self.memory_price,
        }
    }
}
