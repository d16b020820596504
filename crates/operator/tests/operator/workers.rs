//! Workers that take the shop's traces and metrics from memory, and train with the real pipeline.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::json;
use tailfit_core::Nodes;
use tailfit_inputs::Source;
use tailfit_k8s::manifests::read_manifests;
use tailfit_operator::workers::{FastReading, Reading, Scores, TrainingJob, train};
use tailfit_operator::{ModelBundle, ModelKey, Workers};
use tokio::sync::{oneshot, watch};

use crate::shop::{self, SERVICES, WITH_MEMORY, WITHOUT_API_USAGE};

pub struct Sources {
    pub readings: watch::Sender<Option<Reading>>,
    pub fast_readings: watch::Sender<Option<FastReading>>,
    pub scores: watch::Sender<Option<Scores>>,
    trainings: Mutex<Trainings>,
}

pub struct Trainings {
    pub count: usize,
    /// Why they fail.
    pub fault: Option<&'static str>,
    /// How many times slower than in the traces the measured requests are.
    pub slowdown: f64,
    /// How busy the nodes are said to be. The pods may then burst.
    pub node_load: Option<f64>,
}

impl Sources {
    pub fn new() -> Arc<Self> {
        let trainings = Trainings { count: 0, fault: None, slowdown: 1.0, node_load: None }.into();
        let (readings, fast_readings, scores) = Default::default();
        Arc::new(Self { readings, fast_readings, scores, trainings })
    }

    pub fn trainings(&self) -> MutexGuard<'_, Trainings> {
        self.trainings.lock().unwrap()
    }
}

/// A training takes seconds, so each is run once, by whichever test asks first, on the shop's usual pods.
fn trained(job: &TrainingJob, &Trainings { slowdown, node_load, .. }: &Trainings) -> ModelBundle {
    type Inputs = (ModelKey, f64, Option<f64>);
    static TRAINED: Mutex<Vec<(Inputs, ModelBundle)>> = Mutex::new(Vec::new());
    let (mut all, inputs) = (TRAINED.lock().unwrap(), (job.key.clone(), slowdown, node_load));
    if all.iter().all(|(it, _)| *it != inputs) {
        let has_memory = job.key.sources.history.as_deref() == Some(WITH_MEMORY);
        let mut usual = SERVICES.map(|(name, _)| {
            node_load.map_or(shop::deployment(name, 8), |_| shop::burstable(name))
        });
        usual.iter_mut().filter(|_| has_memory).for_each(shop::add_memory);
        let usual = json!(usual).to_string();
        let mut workloads = read_manifests(&[Source::memory("shop", usual)]).unwrap();
        for it in &mut workloads {
            it.kind.clone_from(&job.workloads.iter().find(|own| own.name == it.name).unwrap().kind);
        }
        let has_api_usage = job.key.sources.history.as_deref() != Some(WITHOUT_API_USAGE);
        let (job, mut gathered) =
            (TrainingJob { workloads, ..job.clone() }, shop::gathered(has_api_usage, slowdown));
        gathered.history = has_memory.then(shop::memory_history);
        gathered.node_options.stated = node_load.map(|load| Nodes { cores: 8, load, count: None });
        all.push((inputs.clone(), train(&job, gathered, &[], crate::world::EPOCH).unwrap()));
    }
    all.iter().find(|(it, _)| *it == inputs).unwrap().1.clone()
}

impl Workers for Sources {
    fn poll(
        &self,
        _: &ModelKey,
        _: watch::Receiver<Vec<String>>,
    ) -> watch::Receiver<Option<Reading>> {
        let mut readings = self.readings.subscribe();
        readings.mark_changed();
        readings
    }

    fn poll_fast(&self, _: &ModelKey) -> watch::Receiver<Option<FastReading>> {
        self.fast_readings.subscribe()
    }

    fn train(&self, job: TrainingJob) -> oneshot::Receiver<Result<ModelBundle, String>> {
        let (mut trainings, (sender, result)) = (self.trainings(), oneshot::channel());
        trainings.count += 1;
        drop(sender.send(
            trainings.fault.map_or_else(|| Ok(trained(&job, &trainings)), |it| Err(it.into())),
        ));
        result
    }

    fn score_containers(&self) -> watch::Receiver<Option<Scores>> {
        let mut scores = self.scores.subscribe();
        scores.mark_changed();
        scores
    }
}
