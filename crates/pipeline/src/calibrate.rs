//! From the user's files to a calibrated application.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tailfit_core::matching::Matcher;
use tailfit_core::naming::by_name;
use tailfit_core::{App, Deployed, Peak, Period, Rps, ServiceId, Traffic, Warning};
use tailfit_inputs::{Source, read_traces, read_traffic};
use tailfit_k8s::manifests::read_manifests;
use tailfit_services::bindings::{Bindings, Policy};
use tailfit_traces::{Calibration, Collector, Reading, Recording, calibrate, stalled};

use crate::args::{Cluster, Input, Pairs, RATES};
use crate::gather::{Gathered, gather};
use crate::renaming::Renaming;
use crate::usage::{Given, Snapshot};

/// From this share of its CFS periods, a service's throttling reaches the tail.
const NOTABLE_THROTTLING: f64 = 0.05;

/// What the traces, the usage and the metrics say.
pub struct Loaded {
    /// Its application is calibrated.
    pub recording: Recording,
    pub calibration: Calibration,
    pub traffic: Option<Traffic>,
    /// Empty unless the usage is from `kubectl top`.
    pub snapshot: Snapshot,
    /// The workloads that metrics show.
    pub workloads: Option<Vec<Deployed>>,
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
    Peak,
    Usage,
    SampledTraces,
    TracesAsTheyAre,
}

impl Input {
    /// Every file that is read, with the manifests.
    pub fn files<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a PathBuf> {
        self.traces.iter().chain(self.facts.files()).chain(&cluster.manifests)
    }
}

impl Loaded {
    /// `workloads` are the user's own, if there are any.
    pub fn from_input(
        input: &Input,
        pairs: &Pairs,
        workloads: Option<&[Deployed]>,
    ) -> Result<Self> {
        Self::new(gather(&input.traces, &input.facts, pairs, workloads)?)
    }

    pub fn new(gathered: Gathered) -> Result<Self> {
        let Gathered {
            traces,
            usage,
            usage_rate,
            pairs,
            roots,
            workloads: given,
            traffic,
            manifests,
            covered,
            overrun,
            mut warnings,
        } = gathered;
        let usage_name = usage.as_ref().map(Source::to_string).unwrap_or_default();
        // A mistake in a small file should not wait for the large one.
        let usage = usage
            .map(|source| {
                Given::read(&source, usage_rate, pairs.namespace.as_deref(), &mut warnings)
            })
            .transpose()?;
        let mut traffic = traffic.as_ref().map(read_traffic).transpose()?;
        let workloads = manifests.map(|source| read_manifests(&[source])).transpose()?;
        let mut collector = Collector::default();
        for source in &traces {
            warnings.extend(read_traces(source, &mut collector)?);
        }
        let names: Vec<String> = traces.iter().map(Source::to_string).collect();
        let known =
            given.as_ref().or(workloads.as_ref()).map(|all| pairs.in_namespace(all)).transpose()?;
        let matcher =
            Matcher { workloads: known.as_deref().unwrap_or_default(), pairs: &pairs.map };
        let namespace = pairs.namespace.as_deref();
        let reading = Reading { namespace, matcher, entries: &roots.entry, classes: &roots.class };
        let repaired = collector.repair(&reading).with_context(|| names.join(", "))?;
        traffic.iter_mut().for_each(|it| Renaming::new(repaired.services(), matcher).traffic(it));
        let mut recording = repaired.finish(traffic.as_ref().map(|traffic| &traffic.whole));
        recording.app.services.iter_mut().for_each(|service| service.overrun = overrun);
        if let Some(seconds) = covered.filter(|_| !recording.reweighted) {
            recording.rate = Some(Rps(recording.requests / seconds));
        }
        let unweighted = "The metrics count no calls to the services at which the traces begin, so the traces keep their own mix of requests.";
        warnings.extend(
            (traffic.is_some() && !recording.reweighted)
                .then(|| Warning::new("traces-unweighted", unweighted)),
        );
        let (rows, snapshot) = match usage {
            Some(given) => given
                .by_service(&recording.app, matcher, &mut warnings)
                .context(usage_name.clone())?,
            None => Default::default(),
        };
        let mut calibration = calibrate(&mut recording.app, &rows).context(usage_name)?;
        warnings.append(&mut recording.warnings);
        warnings.append(&mut calibration.warnings);
        Ok(Self { recording, calibration, traffic, snapshot, workloads, warnings })
    }

    pub fn app(&self) -> &App {
        &self.recording.app
    }

    /// The share of its CFS periods in which counters show a service throttled, if that is notable.
    pub fn counted_throttling(&self, service: ServiceId) -> Option<f64> {
        let share = by_name(&self.traffic.as_ref()?.throttled, &self.app().services[service].name)?;
        (*share >= NOTABLE_THROTTLING).then_some(*share)
    }

    /// For each service, whether its traces or its counters show throttling.
    pub fn throttled(&self) -> Vec<bool> {
        let stalls = stalled(self.app()).into_iter().enumerate();
        stalls.map(|(id, it)| it.stalls > 0 || self.counted_throttling(id).is_some()).collect()
    }

    /// A service's calls at each step, if metrics count them.
    pub fn calls<'a>(&self, service: ServiceId, period: &'a Period) -> Option<&'a Vec<Rps>> {
        by_name(&period.rates, &self.app().services[service].name)
    }

    /// The front door's rate at each step, judging by the first service that metrics count.
    pub fn front_door_rates(&self, period: &Period) -> Vec<Rps> {
        let rates =
            |id, visits| Some(self.calls(id, period)?.iter().map(|it| *it / visits).collect());
        self.at_front_door(rates).unwrap_or_default()
    }

    /// The front door's peak, judged in the same way. An older traffic file has none.
    pub fn front_door_peak(&self) -> Option<Peak> {
        let peaks = &self.traffic.as_ref()?.peaks;
        self.at_front_door(|id, visits| {
            let peak = by_name(peaks, &self.app().services[id].name)?;
            Some(Peak { rps: peak.rps / visits, ..*peak })
        })
    }

    /// What `measure` first gives, from a service and the calls that it gets for each request.
    fn at_front_door<T>(&self, measure: impl Fn(ServiceId, f64) -> Option<T>) -> Option<T> {
        let (app, visits) = (self.app(), self.app().served_calls());
        let mut services = Vec::new();
        let busiest = app.trees().next();
        busiest
            .into_iter()
            .for_each(|(_, root)| root.walk(&mut |visit| services.push(visit.service)));
        services.into_iter().find_map(|id| measure(id, visits[id]))
    }

    /// The front door's highest rate in the metrics.
    pub fn measured_peak(&self) -> Option<Rps> {
        let steps = self.traffic.iter().flat_map(|it| self.front_door_rates(&it.whole));
        self.front_door_peak().map(|it| it.rps).or(steps.reduce(Rps::max))
    }

    /// The given rate, else the peak in the metrics, else the larger of the traces' and the usage's.
    pub fn load(&mut self, given: Option<Rps>) -> Result<Load> {
        let traced = self.recording.rate;
        let peak = self.measured_peak().map(|peak| (peak, RateOrigin::Peak));
        let chosen = given.map(|rate| (rate, RateOrigin::Flag)).or(peak);
        let (rate, origin) = match (chosen, self.calibration.rate, traced) {
            (Some(chosen), ..) => chosen,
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

    /// The same as [`Loaded::match_bindings`], and keeps its warnings.
    pub fn bindings(
        &mut self,
        workloads: Option<&[Deployed]>,
        pairs: &Pairs,
        policy: &Policy,
    ) -> Result<Bindings> {
        let mut bindings = self.match_bindings(workloads, pairs, policy)?;
        self.warnings.append(&mut bindings.warnings);
        Ok(bindings)
    }

    pub fn match_bindings(
        &self,
        workloads: Option<&[Deployed]>,
        pairs: &Pairs,
        policy: &Policy,
    ) -> Result<Bindings> {
        ensure!(
            workloads.is_some() || pairs.map.is_empty(),
            "--map pairs services with workloads, so it needs manifests"
        );
        let workloads = workloads.map(|all| pairs.in_namespace(all)).transpose()?;
        let usage = &self.calibration.usage;
        let mut bindings =
            Bindings::new(self.app(), usage, workloads.as_deref(), &pairs.map, policy)?;
        bindings.note_running(&Vec::from_iter((0..usage.len()).map(|id| self.running(id))));
        Ok(bindings)
    }

    /// How many pods of a service were seen to run: by metrics, else by `kubectl top`, else in the traces.
    fn running(&self, service: ServiceId) -> u32 {
        let name = &self.app().services[service].name;
        let counted =
            self.traffic.as_ref().and_then(|it| by_name(&it.running, name)).map(|it| it.replicas);
        counted
            .or(self.snapshot.pods.get(&service).copied())
            .unwrap_or(self.recording.service_summaries[service].pods)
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

/// `None` if no manifests were given.
pub fn read_workloads(paths: &[PathBuf]) -> Result<Option<Vec<Deployed>>> {
    let sources = Vec::from_iter(paths.iter().map(|it| Source::from(it.as_path())));
    Ok((!paths.is_empty()).then(|| read_manifests(&sources)).transpose()?)
}

impl Cluster {
    pub fn workloads(&self) -> Result<Option<Vec<Deployed>>> {
        read_workloads(&self.manifests)
    }

    pub fn policy(&self) -> Policy {
        Policy {
            pod_cpu: self.pod_cpu,
            keep_pod_size: self.keep_pod_size,
            min_pod_cpu: self.min_pod_cpu.unwrap_or(Policy::default().min_pod_cpu),
            min_limit: self.min_pod_cpu.unwrap_or(Policy::default().min_limit),
            max_utilization: self.max_utilization,
            core_hour_price: self.cpu_price,
            gibibyte_hour_price: self.memory_price,
        }
    }
}
