//! Workers that take the shop's traces and metrics from memory, and train with the real pipeline.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::json;
use tailfit_inputs::Source;
use tailfit_k8s::manifests::read_manifests;
use tailfit_operator::workers::{Reading, Scores, TrainingJob, train};
use tailfit_operator::{ModelBundle, ModelKey, Workers};
use tokio::sync::{oneshot, watch};

use crate::shop::{self, SERVICES, WITH_MEMORY, WITHOUT_API_USAGE};

pub struct Sources {
    pub readings: watch::Sender<Option<Reading>>,
    pub scores: watch::Sender<Option<Scores>>,
    trainings: Mutex<Trainings>,
}

pub struct Trainings {
    pub count: usize,
    /// Why they fail.
    pub fault: Option<&'static str>,
    /// How many times slower than in the traces the measured requests are.
    pub slowdown: f64,
}

impl Sources {
    pub fn new() -> Arc<Self> {
        let trainings = Trainings { count: 0, fault: None, slowdown: 1.0 }.into();
        Arc::new(Self { readings: Default::default(), scores: Default::default(), trainings })
    }

    pub fn trainings(&self) -> MutexGuard<'_, Trainings> {
        self.trainings.lock().unwrap()
    }
}

/// A training takes seconds, so each is run once, by whichever test asks first, on the shop's usual pods.
fn trained(job: &TrainingJob, slowdown: f64) -> ModelBundle {
    static TRAINED: Mutex<Vec<((ModelKey, f64), ModelBundle)>> = Mutex::new(Vec::new());
    let (mut all, inputs) = (TRAINED.lock().unwrap(), (job.key.clone(), slowdown));
    if all.iter().all(|(it, _)| *it != inputs) {
        let has_memory = job.key.sources.history.as_deref() == Some(WITH_MEMORY);
        let mut usual = SERVICES.map(|(name, _)| shop::deployment(name, 8));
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

    fn train(&self, job: TrainingJob) -> oneshot::Receiver<Result<ModelBundle, String>> {
        let (mut trainings, (sender, result)) = (self.trainings(), oneshot::channel());
        trainings.count += 1;
        drop(
            sender.send(
                trainings
                    .fault
                    .map_or_else(|| Ok(trained(&job, trainings.slowdown)), |it| Err(it.into())),
            ),
        );
        result
    }

    fn score_containers(&self) -> watch::Receiver<Option<Scores>> {
        let mut scores = self.scores.subscribe();
        scores.mark_changed();
        scores
    }
}
