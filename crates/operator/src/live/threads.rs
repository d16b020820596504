//! Assistants as threads: one that reads the sources for each objective, and one that trains for all.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use tailfit_core::Millis;
use tailfit_core::control::SCRAPE;
use tailfit_failures::Risk;

use super::connection::Connection;
use super::scorer::Scorer;
use super::{Clock, locked};
use crate::assistants::Assistants;
use crate::connect::Connector;
use crate::knowledge::Knowledge;
use crate::resource::Question;
use crate::senses::{Reading, Senses};
use crate::study::{Assignment, in_our_words, study};

type Slot<T> = Arc<Mutex<Option<T>>>;
type Trained = Result<Knowledge, String>;
/// The slot is gone if the objective was dismissed.
type Job = (Assignment, Weak<Mutex<Option<Trained>>>);

pub(super) struct Threads {
    connection: Arc<Connection>,
    connector: Arc<Connector>,
    clock: Clock,
    sensors: BTreeMap<String, Sensor>,
    scorer: Option<Scorer>,
    trainer: Sender<Job>,
    results: BTreeMap<String, Slot<Trained>>,
}

struct Sensor {
    question: Question,
    traced: Arc<Mutex<Vec<String>>>,
    reading: Slot<Reading>,
    /// Dropping it ends the thread.
    _alive: Sender<()>,
}

impl Threads {
    /// `overrun` is how far past its quota a pod may run.
    pub fn new(
        connection: Arc<Connection>,
        connector: Connector,
        scorer: Option<Scorer>,
        clock: Clock,
        overrun: Millis,
    ) -> Self {
        let (connector, (trainer, jobs)) = (Arc::new(connector), mpsc::channel::<Job>());
        let own = connector.clone();
        thread::spawn(move || {
            for (assignment, slot) in jobs.into_iter().filter(|(_, slot)| slot.strong_count() > 0) {
                let studied =
                    guarded("training", || study(&assignment, &own, overrun, clock.now()));
                let result =
                    studied.and_then(|it| it.map_err(|error| in_our_words(&format!("{error:#}"))));
                slot.upgrade()
                    .into_iter()
                    .zip([result])
                    .for_each(|(slot, result)| *locked(&slot) = Some(result));
            }
        });
        Self {
            connection,
            connector,
            clock,
            sensors: BTreeMap::new(),
            scorer,
            trainer,
            results: BTreeMap::new(),
        }
    }

    fn sensor(&self, question: &Question) -> Sensor {
        let (alive, ended) = mpsc::channel();
        let sensor = Sensor {
            question: question.clone(),
            traced: Arc::default(),
            reading: Arc::default(),
            _alive: alive,
        };
        let (connection, connector, clock) =
            (self.connection.clone(), self.connector.clone(), self.clock);
        let (mut senses, traced, slot) =
            (Senses::new(question.clone()), sensor.traced.clone(), sensor.reading.clone());
        let mut own_times = None;
        thread::spawn(move || {
            every_scrape(&ended, || {
                let taken = clock.now();
                let reading = guarded("reading", || senses.read(&connector, &*connection, taken))
                    .unwrap_or_else(|cause| Reading {
                        taken,
                        requests: Err(cause),
                        cpu: Default::default(),
                        own_times: None,
                    });
                *locked(&slot) = Some(Reading { own_times: own_times.take(), ..reading });
                // Afterwards, so that a slow store of traces delays no decision.
                let traced = locked(&traced).clone();
                let look = || {
                    senses
                        .own_times(&connector, &traced, clock.now())
                        .map_err(|error| format!("{error:#}"))
                };
                own_times = (!traced.is_empty()).then(|| guarded("reading", look)?);
            });
        });
        sensor
    }
}

/// One application's data must not end a thread that others rely on, nor end one unnoticed.
pub(super) fn guarded<T>(work: &str, run: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(run))
        .map_err(|_| format!("{work} ended in a fault of tailfit's own; the log has more"))
}

fn every_scrape(ended: &Receiver<()>, mut work: impl FnMut()) {
    let period = Duration::from_secs_f64(SCRAPE.seconds());
    while ended.try_recv() == Err(TryRecvError::Empty) {
        let began = Instant::now();
        work();
        if ended.recv_timeout(period.saturating_sub(began.elapsed()))
            != Err(RecvTimeoutError::Timeout)
        {
            return;
        }
    }
}

impl Assistants for Threads {
    fn reading(
        &mut self,
        objective: &str,
        question: &Question,
        traced: Vec<String>,
    ) -> Option<Reading> {
        if self.sensors.get(objective).is_none_or(|it| it.question != *question) {
            self.sensors.insert(objective.into(), self.sensor(question));
        }
        let sensor = self.sensors.get(objective)?;
        *locked(&sensor.traced) = traced;
        locked(&sensor.reading).take()
    }

    fn assign(&mut self, objective: &str, assignment: Assignment) {
        let slot = Slot::default();
        if self.trainer.send((assignment, Arc::downgrade(&slot))).is_err() {
            *locked(&slot) = Some(Err("the thread that trains has ended".into()));
        }
        self.results.insert(objective.into(), slot);
    }

    fn result(&mut self, objective: &str) -> Option<Trained> {
        locked(self.results.get(objective)?).take()
    }

    fn risks(&mut self) -> Option<Result<Vec<Risk>, String>> {
        self.scorer.as_mut()?.news(&self.connector)
    }

    fn end_watch(&mut self) {
        self.scorer.iter_mut().for_each(Scorer::end);
    }

    fn dismiss(&mut self, objective: &str) {
        self.sensors.remove(objective);
        self.results.remove(objective);
    }
}
