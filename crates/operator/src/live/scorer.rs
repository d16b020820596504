//! The thread that scores running containers.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tailfit_core::Millis;
use tailfit_failures::{Model, Risk};
use tailfit_sources::prometheus::Containers;

use super::threads::guarded;
use crate::connect::{Connector, Pace};
use crate::resource::Sources;

/// Containers are scored once in a slot, within these bounds.
const PERIODS: [Millis; 2] = [Millis::from_seconds(2.0), Millis::from_seconds(60.0)];
const AFTER_FAULT: Millis = Millis::from_seconds(15.0);

type Scored = Result<Vec<Risk>, String>;

pub(super) struct Scorer {
    model: Arc<Model>,
    namespace: Option<String>,
    /// Dropping it ends the thread.
    news: Option<Receiver<Scored>>,
}

impl Scorer {
    pub fn new(model: Model, namespace: Option<String>) -> Self {
        Self { model: model.into(), namespace, news: None }
    }

    /// It starts the thread, if none runs.
    pub fn news(&mut self, connector: &Arc<Connector>) -> Option<Scored> {
        let start = || {
            let (model, namespace, connector) =
                (self.model.clone(), self.namespace.clone(), connector.clone());
            // The thread waits until it is heard, so that an instance that does not lead asks nothing.
            let (sender, news) = mpsc::sync_channel(0);
            thread::spawn(move || {
                loop {
                    let began = Instant::now();
                    let scored =
                        guarded("scoring", || score(&model, namespace.as_deref(), &connector))
                            .and_then(|it| it.map_err(|error| format!("{error:#}")));
                    let period = scored
                        .as_ref()
                        .map_or(AFTER_FAULT, |(slot, _)| slot.max(PERIODS[0]).min(PERIODS[1]));
                    if sender.send(scored.map(|it| it.1)).is_err() {
                        return;
                    }
                    thread::sleep(
                        Duration::from_secs_f64(period.seconds()).saturating_sub(began.elapsed()),
                    );
                }
            });
            news
        };
        self.news.get_or_insert_with(start).try_recv().ok()
    }

    pub fn end(&mut self) {
        self.news = None;
    }
}

/// With the slot that Prometheus allowed.
fn score(
    model: &Model,
    namespace: Option<&str>,
    connector: &Connector,
) -> Result<(Millis, Vec<Risk>)> {
    let endpoint = connector.prometheus(&Sources::default(), Pace::Patient)?;
    let containers = Containers { endpoint: &endpoint, namespace, name: None };
    let history =
        containers.recent(jiff::Timestamp::now(), model.steps(), model.slot.unwrap_or_default())?;
    Ok((history.slot, model.risks(&history)?))
}
