//! The operator as a process: threads, watches, a clock and a port.

mod connection;
mod fence;
mod mirror;
mod scorer;
mod server;
mod threads;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tailfit_core::Millis;
use tailfit_failures::Model;
use tailfit_sources::Interrupt;

use crate::connect::Connector;
use crate::evidence::{Event, Log};
use crate::lease::{Candidate, Role};
use crate::metrics::Sample;
use crate::moment;
use crate::operator::{Operator, Settings};
pub use connection::Connection;
use fence::Fenced;
use scorer::Scorer;
use threads::Threads;

const ROUND: Duration = Duration::from_secs(1);
const BID_EVERY: Duration = Duration::from_secs(2);

/// What the operator is started with.
pub struct Start {
    /// Which objectives are its own.
    pub settings: Settings,
    /// Its sources.
    pub connector: Connector,
    /// With one, it warns of containers that will fail.
    pub failures: Option<Model>,
    /// `HOST:PORT` for health and metrics.
    pub listen: String,
    /// How far past its quota a pod may run.
    pub overrun: Millis,
}

/// The time since 1970, which never jumps.
#[derive(Clone, Copy)]
struct Clock(Millis, Instant);

impl Clock {
    fn now(self) -> Millis {
        self.0 + Millis::from_seconds(self.1.elapsed().as_secs_f64())
    }
}

/// What the threads tell each other.
struct Shared {
    clock: Clock,
    role: Mutex<Role>,
    /// Whether another has led since the control loop last looked.
    was_displaced: AtomicBool,
    last_round: Mutex<Millis>,
    /// Why it is not ready.
    fault: Mutex<Option<String>>,
    samples: Mutex<Vec<Sample>>,
}

impl Shared {
    fn leads(&self) -> bool {
        locked(&self.role).leads(self.clock.now())
    }

    /// Logs a fault that is new.
    fn set_fault(&self, fault: Option<String>, log: &Log) {
        let before = std::mem::replace(&mut *locked(&self.fault), fault.clone());
        if let Some(fault) = fault.filter(|it| Some(it) != before.as_ref()) {
            log(Event::warning("NotReady", fault).line(self.clock.now()));
        }
    }
}

/// Every value here is whole at all times, so a poisoned lock is as good as any.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs until SIGTERM or Ctrl-C.
pub fn run(connection: Connection, start: Start, log: &Log) -> Result<()> {
    let (connection, interrupt) = (Arc::new(connection), Interrupt::on_signals()?);
    let clock = Clock(moment::of(jiff::Timestamp::now()), Instant::now());
    let shared = Arc::new(Shared {
        clock,
        role: Mutex::default(),
        was_displaced: AtomicBool::default(),
        last_round: Mutex::new(clock.now()),
        fault: Mutex::new(Some("starting".into())),
        samples: Mutex::default(),
    });
    let address = server::serve(&connection, &start.listen, &shared)?;
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tailfit".into());
    let identity = format!("{host}_{}_{}", std::process::id(), clock.0.0);
    log(Event::normal(
        "Started",
        format!("tailfit {} serves on {address}, as {identity}.", env!("CARGO_PKG_VERSION")),
    )
    .line(clock.now()));

    let store = &start.settings.store;
    let mut candidate = Candidate::new(&store.namespace, &store.operator, &identity);
    let scorer = start.failures.map(|model| Scorer::new(model, start.settings.namespace.clone()));
    let assistants =
        Threads::new(connection.clone(), start.connector, scorer, clock, start.overrun);
    thread::scope(|scope| {
        // The bids end with the loop, even one that panics, so that another instance takes over.
        let (running, ended) = std::sync::mpsc::channel::<()>();
        let (connection, shared, candidate) = (&connection, &shared, &mut candidate);
        scope.spawn(move || {
            loop {
                bid(candidate, connection, shared, log);
                if ended.recv_timeout(BID_EVERY) != Err(std::sync::mpsc::RecvTimeoutError::Timeout)
                {
                    return;
                }
            }
        });
        control(
            Operator::new(start.settings),
            &Fenced::new(connection.clone(), shared.clone()),
            assistants,
            shared,
            &interrupt,
            log,
        );
        drop(running);
    });
    if shared.leads()
        && let Err(error) = candidate.resign(&*connection)
    {
        log(Event::warning(
            "LeaseKept",
            format!("The next leader must wait for the lease to expire: {error}"),
        )
        .line(clock.now()));
    }
    Ok(())
}

fn bid(candidate: &mut Candidate, connection: &Connection, shared: &Shared, log: &Log) {
    match candidate.bid(connection, || shared.clock.now()) {
        Ok(role) => {
            *locked(&shared.role) = role;
            if role == Role::Follower {
                shared.was_displaced.store(true, Ordering::Relaxed);
                shared.set_fault(None, log);
            }
        }
        Err(error) if error.is_conflict() || shared.leads() => {}
        Err(error) => shared.set_fault(Some(format!("cannot get the lease: {error}")), log),
    }
}

fn control(
    mut operator: Operator,
    cluster: &Fenced,
    mut assistants: Threads,
    shared: &Shared,
    interrupt: &Interrupt,
    log: &Log,
) {
    let (clock, mut led) = (shared.clock, false);
    while !interrupt.is_raised() {
        let (began, leads) = (Instant::now(), shared.leads());
        if shared.was_displaced.swap(false, Ordering::Relaxed) {
            operator.stand_down(&mut assistants);
        }
        if leads != std::mem::replace(&mut led, leads) {
            let event = match leads {
                true => Event::normal("Leading", "This instance leads."),
                false => Event::warning(
                    "NotLeading",
                    "This instance could not renew its lease, and changes nothing.",
                ),
            };
            log(event.line(clock.now()));
            cluster.end_watches();
        }
        if leads {
            let fault = operator.tick(cluster, &mut assistants, log, &|| clock.now()).err();
            let samples = operator.samples().filter(|_| fault.is_none()).cloned().collect();
            *locked(&shared.samples) = samples;
            match fault {
                Some(error) if error.is_not_found() => {
                    shared.set_fault(Some("the LatencyObjective CRD is not installed".into()), log)
                }
                Some(error) if error.is_refusal() => shared.set_fault(Some(error.message), log),
                Some(error) => *locked(&shared.fault) = Some(error.message),
                None => shared.set_fault(None, log),
            }
            cluster.end_idle_watches();
        }
        *locked(&shared.last_round) = clock.now();
        thread::sleep(ROUND.saturating_sub(began.elapsed()));
    }
    if shared.leads() {
        operator.save(cluster, log, clock.now());
    }
}
