//! The operator as a process: it serves a port, stands for election, and runs while it leads.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tailfit_core::Millis;
use tailfit_failures::Model;
use tailfit_k8s::connection::{Connection, fenced};
use tailfit_k8s::time::since_epoch;
use tailfit_pipeline::NodeOptions;
use tailfit_sources::Interrupt;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::context::locked;
use crate::events::Event;
use crate::server::{self, Instance};
use crate::workers::{BackgroundTasks, SourceClients};
use crate::{Candidate, Clock, Operator, Role, Settings};

const ELECTION_INTERVAL: Duration = Duration::from_secs(2);
/// How often a change of role, of readiness or a signal is looked for.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// What the operator is started with.
pub struct Options {
    /// Which objectives are its own.
    pub settings: Settings,
    /// Its sources of metrics and traces.
    pub sources: SourceClients,
    /// With a model, it warns of containers that will fail.
    pub failures: Option<Model>,
    /// `HOST:PORT` for health and metrics.
    pub listen: String,
    /// How far past its quota a pod may run.
    pub overrun: Millis,
    /// What the user says of the nodes.
    pub nodes: NodeOptions,
}

/// Runs until SIGTERM or Ctrl-C.
pub fn run(connection: Connection, options: Options) -> Result<()> {
    let interrupt = Interrupt::on_signals()?;
    let result = connection.runtime.block_on(serve(&connection, options, &interrupt));
    // A training under way is of no use now, so it is not waited for.
    connection.runtime.shutdown_background();
    result
}

async fn serve(connection: &Connection, options: Options, interrupt: &Interrupt) -> Result<()> {
    let Options { settings, sources, failures, listen, overrun, nodes } = options;
    let (client, clock) = (&connection.client, Clock::new(since_epoch(jiff::Timestamp::now())));
    let instance = Arc::new(Instance {
        clock,
        role: Mutex::default(),
        operator: Mutex::default(),
        fault: Mutex::new(Some("starting".into())),
        api_calls: connection.calls.clone(),
    });
    let listener = TcpListener::bind(&listen).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {listen}, which must be HOST:PORT"))?;
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tailfit".into());
    let identity = format!("{host}_{}_{:.0}", std::process::id(), clock.now().0);
    let (version, address) = (env!("CARGO_PKG_VERSION"), listener.local_addr()?);
    Event::normal("Started", format!("tailfit {version} serves on {address}, as {identity}."))
        .log();
    tokio::spawn(axum::serve(listener, server::routes(instance.clone())).into_future());

    let store = &settings.store;
    let mut candidate =
        Candidate::new(client.clone(), &store.namespace, &store.operator, &identity);
    let failures = failures.map(|model| (model, settings.namespace.clone()));
    let workers =
        Arc::new(BackgroundTasks::new(client.clone(), sources, failures, clock, overrun, nodes));
    let new_operator = || {
        let instance = Arc::downgrade(&instance);
        let client =
            fenced(client.clone(), move || instance.upgrade().is_some_and(|it| it.leads()));
        Operator::new(client, workers.clone(), settings.clone(), clock)
    };
    // The election ends with the work, even after a panic, so that another instance takes over.
    tokio::select! {
        () = stand_for_election(&mut candidate, &instance) => {}
        () = work_while_leading(&instance, new_operator, interrupt) => {}
    }
    if instance.leads()
        && let Err(error) = candidate.resign().await
    {
        let message = format!("The next leader must wait for the lease to expire: {error}");
        Event::warning("LeaseKept", message).log();
    }
    Ok(())
}

async fn stand_for_election(candidate: &mut Candidate, instance: &Instance) {
    loop {
        match candidate.try_to_lead(|| instance.clock.now()).await {
            Ok(role) => {
                *locked(&instance.role) = role;
                if role == Role::Follower {
                    // Another instance is changing things, so this one must start again from the store.
                    *locked(&instance.operator) = None;
                    set_fault(instance, None);
                }
            }
            Err(error) if error.is_conflict() || instance.leads() => {}
            Err(error) => set_fault(instance, Some(format!("cannot get the lease: {error}"))),
        }
        sleep(ELECTION_INTERVAL).await;
    }
}

async fn work_while_leading(
    instance: &Instance,
    new_operator: impl Fn() -> Operator,
    interrupt: &Interrupt,
) {
    while !interrupt.is_raised() {
        if !instance.leads() {
            sleep(POLL_INTERVAL).await;
            continue;
        }
        Event::normal("Leading", "This instance is now the leader.").log();
        let operator =
            locked(&instance.operator).get_or_insert_with(|| new_operator().into()).clone();
        let supervise = async {
            while instance.leader().is_some() {
                if interrupt.is_raised() {
                    return operator.shut_down().await;
                }
                sleep(POLL_INTERVAL).await;
                match operator.health() {
                    Some(Err(error)) if error.is_not_found() => {
                        let fault = "the LatencyObjective CRD is not installed";
                        set_fault(instance, Some(fault.into()));
                    }
                    Some(health) => set_fault(instance, health.err().map(|it| it.message)),
                    None => {}
                }
            }
            let message = "This instance could not renew its lease, and changes nothing.";
            Event::warning("NotLeading", message).log();
        };
        tokio::select! {
            () = operator.run() => {}
            () = supervise => {}
        }
    }
}

/// Sets why the instance is not ready, and logs that if it is new.
fn set_fault(instance: &Instance, fault: Option<String>) {
    let before = std::mem::replace(&mut *locked(&instance.fault), fault.clone());
    if let Some(fault) = fault.filter(|it| Some(it) != before.as_ref()) {
        Event::warning("NotReady", fault).log();
    }
}
