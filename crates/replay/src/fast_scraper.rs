//! A counter of front-door requests that is scraped every few seconds, as the operator reads it.

use std::collections::VecDeque;

use tailfit_core::control::{FastScrape, Measurement};
use tailfit_core::scoring::Outcome;
use tailfit_core::{App, Millis, Rps};

/// From a scrape to the decision that uses it.
const DELAY: Millis = Millis::from_seconds(2.0);

pub(crate) struct FastScraper<'a> {
    app: &'a App,
    pub interval: Millis,
    /// A request that takes longer than this is slow.
    limit: Millis,
    /// Since the last scrape.
    requests: f64,
    slow: f64,
    /// The scrapes that the operator has not read yet, with their times.
    unread: VecDeque<(Millis, FastScrape)>,
}

impl<'a> FastScraper<'a> {
    pub fn new(app: &'a App, interval: Millis, limit: Millis) -> Self {
        Self { app, interval, limit, requests: 0.0, slow: 0.0, unread: VecDeque::new() }
    }

    pub fn count(&mut self, outcomes: &[Outcome]) {
        for outcome in outcomes.iter().filter(|it| !self.app.apis[it.api].background) {
            self.requests += 1.0;
            self.slow += f64::from(outcome.latency.is_some_and(|it| it > self.limit));
        }
    }

    pub fn scrape(&mut self, now: Millis, is_lost: bool) {
        let [requests, slow] = [&mut self.requests, &mut self.slow].map(std::mem::take);
        let (interval, slow_share) = (self.interval, slow / requests.max(1.0));
        let scrape = FastScrape { interval, rate: Rps(requests / interval.seconds()), slow_share };
        self.unread.extend((!is_lost).then_some((now, scrape)));
    }

    /// The scrape that reaches the controller at `now`, if one does.
    pub fn read(&mut self, now: Millis) -> Option<Measurement<FastScrape>> {
        let (taken, scrape) = self.unread.pop_front_if(|(taken, _)| now - *taken >= DELAY)?;
        Some(Measurement::new(scrape, taken))
    }
}
