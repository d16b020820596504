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
use super::watch::Watch;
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
    watch: Option<Watch>,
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
        watch: Option<Watch>,
        clock: Clock,
        overrun: Millis,
    ) -> Self {
        let (connector, (trainer, jobs)) = (Arc::new(connector), mpsc::channel::<Job>());
        let own = connector.clone();
        thread::spawn(move || {
            for (assignment, slot) in jobs.into_iter().filter(|(_, slot)| slot.strong_count() > 0) {
                // One application's data must not take the other objectives down.
                let result = match catch_unwind(AssertUnwindSafe(|| {
                    study(&assignment, &own, overrun, clock.now())
                })) {
                    Ok(result) => result.map_err(|error| in_our_words(&format!("{error:#}"))),
                    Err(_) => {
                        Err("training ended in a fault of tailfit's own; the log has more".into())
                    }
                };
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
            watch,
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
                let reading = senses.read(&connector, &*connection, clock.now());
                *locked(&slot) = Some(Reading { own_times: own_times.take(), ..reading });
                // Afterwards, so that a slow store of traces delays no decision.
                let traced = locked(&traced).clone();
                let look = || {
                    senses
                        .own_times(&connector, &traced, clock.now())
                        .map_err(|error| format!("{error:#}"))
                };
                own_times = (!traced.is_empty()).then(look);
            });
        });
        sensor
    }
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
        self.watch.as_mut()?.news(&self.connector)
    }

    fn end_watch(&mut self) {
        self.watch.iter_mut().for_each(Watch::end);
    }

    fn dismiss(&mut self, objective: &str) {
        self.sensors.remove(objective);
        self.results.remove(objective);
    }
}
