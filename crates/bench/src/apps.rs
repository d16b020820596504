//! The applications that benchmarks run on, set up as `tailfit plan` sets them up.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use tailfit_core::progress::Silent;
use tailfit_core::{App, Deployed, Objective, Rps, Samples, Usage};
use tailfit_inputs::{Source, read_samples, read_traces, read_usage, write_samples};
use tailfit_k8s::manifests::read_manifests;
use tailfit_pipeline::{Calibrated, Gathered};
use tailfit_services::bindings::{Bindings, Policy};
use tailfit_services::collector::{Precision, Space};
use tailfit_services::model::{Method, Model, Training};
use tailfit_services::plan::{Plan, Planner, TrainingConfig};
use tailfit_services::{Limits, System};
use tailfit_traces::{Collector, Recording, calibrate};

use crate::store::Store;

/// The folder of public data sets.
pub struct Data(pub PathBuf);

/// An application, with its usual objective and load.
pub struct BenchApp {
    pub name: String,
    pub system: System,
    pub objective: Objective,
    pub rate: Rps,
}

impl Data {
    pub fn source(&self, path: &str) -> Source {
        Source::Path(self.0.join(path))
    }

    fn recording(&self, path: &str) -> Result<Recording> {
        let mut collector = Collector::default();
        read_traces(&self.source(path), &mut collector)?;
        Ok(collector.finish()?)
    }

    pub fn boutique_recording(&self) -> Result<(Recording, Vec<Option<Usage>>)> {
        let mut recording = self.recording("traces/boutique.otlp.jsonl.gz")?;
        let usage = read_usage(&self.source("usage/boutique.csv"), &mut Vec::new())?;
        let calibration = calibrate(&mut recording.app, &usage)?;
        Ok((recording, calibration.usage))
    }

    pub fn hotel_recording(&self) -> Result<Recording> {
        let mut recording = self.recording("traces/hotel.jaeger.json.gz")?;
        for (service, spans) in recording.app.services.iter_mut().zip(&recording.service_summaries)
        {
            service.runtime.language = spans.language;
        }
        Ok(recording)
    }

    pub fn boutique_workloads(&self) -> Result<Vec<Deployed>> {
        Ok(read_manifests(&[self.source("manifests/boutique.yaml")])?)
    }

    pub fn social_network(&self) -> Result<BenchApp> {
        let app = self.recording("traces/social-network.jaeger.json.gz")?.app;
        let limits = Bindings::new(&app, &[], None, &[], &Policy::default())?.limits();
        BenchApp::new("Social Network", app, limits, "p95=100ms", Rps(200.0))
    }

    pub fn samples(&self, split: &str) -> Result<Samples> {
        Ok(read_samples(&self.source(&format!("samples/boutique-{split}.csv")))?)
    }

    pub fn boutique(&self) -> Result<BenchApp> {
        let (Recording { app, .. }, usage) = self.boutique_recording()?;
        let workloads = self.boutique_workloads()?;
        let limits =
            Bindings::new(&app, &usage, Some(&workloads), &[], &Policy::default())?.limits();
        BenchApp::new("Boutique", app, limits, "p95=300ms", Rps(300.0))
    }

    pub fn hotel(&self) -> Result<BenchApp> {
        let app = self.hotel_recording()?.app;
        let limits = Bindings::new(&app, &[], None, &[], &Policy::default())?.limits();
        BenchApp::new("Hotel", app, limits, "p99=200ms", Rps(200.0))
    }
}

/// The demo's recording of the news site, and its workloads.
pub fn news() -> Result<(Calibrated, Vec<Deployed>)> {
    let demo = Data(concat!(env!("CARGO_MANIFEST_DIR"), "/../tailfit/src/demo").into());
    let workloads = read_manifests(&[demo.source("manifests.yaml")])?;
    let gathered = Gathered {
        traces: vec![demo.source("traces.jsonl.zst")],
        usage: Some(demo.source("usage.csv")),
        traffic: Some(demo.source("traffic.json")),
        workloads: Some(workloads.clone()),
        ..Gathered::default()
    };
    Ok((gathered.calibrate()?, workloads))
}

impl BenchApp {
    pub fn new(
        name: &str,
        app: App,
        limits: Vec<Option<Limits>>,
        objective: &str,
        rate: Rps,
    ) -> Result<Self> {
        let (system, objective) = (System::new(app, limits), objective.parse()?);
        Ok(Self { name: name.into(), system, objective, rate })
    }

    /// Twin samples at its usual objective and load.
    pub fn samples(&self, store: &Store, count: usize, seed: u64) -> Result<Samples> {
        let path = store.file(&format!("samples {} {count} {seed}", self.name), || {
            let space = Space::around(&self.system, &self.objective, self.rate, &Silent)?;
            Ok(write_samples(&space.collect(count, Precision::FINE, seed, &Silent))?)
        })?;
        Ok(read_samples(&Source::Path(path))?)
    }

    pub fn train(&self, method: Method, steps: Option<usize>, samples: &Samples) -> Result<Model> {
        let training = Training::new(method, self.objective.target.clone(), 0);
        Ok(Training { steps, ..training }.run(&self.system.app, samples, &Silent)?)
    }

    /// The file of the model that a plan would train for itself.
    pub fn model_file(&self, store: &Store, objective: &Objective, rate: Rps) -> Result<PathBuf> {
        let config = TrainingConfig::new(&self.system, objective, rate, 0);
        store.file(&format!("model {} {config:?}", self.name), || {
            Ok(config.train(&self.system, &Silent)?.to_bytes()?)
        })
    }

    pub fn plan(&self, store: &Store, objective: &Objective, rate: Rps, seed: u64) -> Result<Plan> {
        let model = Model::from_bytes(&fs::read(self.model_file(store, objective, rate)?)?)?;
        let planner =
            Planner::new(&self.system, rate, std::slice::from_ref(objective), seed, &Silent)?;
        let plan = planner.reach().and_then(|reachable| planner.plan(&reachable, &mut [model]));
        plan.map_err(|why| {
            anyhow!("{objective} at {rate} is out of reach for {}: {why:?}", self.name)
        })
    }
}
