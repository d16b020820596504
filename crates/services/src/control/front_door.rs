//! The state of the incoming load: its forecast, surges, outages and mix of APIs.

use serde::{Deserialize, Serialize};
use tailfit_core::control::{ArrivalPairs, FastScrape, Reason, SCRAPE};
use tailfit_core::{App, Millis, Rps};

use super::chance::sampling_variance;
use super::forecast::Forecast;
use super::kalman::KalmanFilter;
use super::outage::Outage;
use super::season::Season;
use super::surge_watch::{Sign, SurgeWatch};

/// Queues take this long to clear after a surge. Until then, CPU use and latency are misleading.
const UNSETTLED: Millis = Millis::from_seconds(40.0);
/// Requests are counted when they end, so saturated pods hide the size of a surge. A surge that breaks the
/// objective is sized for up to this many times the earlier load.
const HIDDEN_SURGE: f64 = 3.0;
/// Within that, it is sized for this many times its estimated arrivals, which also clears its queues.
const CLEARING: f64 = 1.3;
/// Full pods may hide a surge entirely. If latency jumps and load is up by this factor, a surge is assumed.
const SUSPECTED_SURGE_RISE: f64 = 1.02;
/// It must also be up by this many standard deviations. At a light load, half of all scrapes rise by more
/// than that factor, and the pods are not full.
const SUSPECTED_SURGE_DEVIATIONS: f64 = 2.0;
/// An assumed surge is sized for up to this many times the earlier load.
const SUSPECTED_SURGE_FACTOR: f64 = 2.0;
/// A surge may still be growing, so for this long the load is multiplied by [`AFTER_SURGE_FACTOR`].
const AFTER_SURGE: Millis = Millis::from_seconds(90.0);
const AFTER_SURGE_FACTOR: f64 = 1.1;
/// The usual rates may take this long to show all of a surge. Meanwhile the fast scrapes' rate is provided for.
const LONGEST_LAG: Millis = Millis::from_seconds(180.0);
/// Under this rate, a few requests more are chance, and no surge is reported.
const LEAST_REPORTED_RATE: Rps = Rps(2.0);
/// A rise is reported with its figures if it is this many standard deviations of Poisson arrivals.
const CLEAR_RISE: f64 = 3.0;
/// A change in the mix of APIs is given as the reason for this long.
const REPORT_FOR: Millis = Millis::from_seconds(60.0);

/// Whether a scrape missed an objective by far. The miss is `New` if the scrape before met all objectives.
/// `overload` is the estimated arrivals over the requests that ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SevereMiss {
    None,
    New { overload: f64 },
    Lasting { overload: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Surge {
    time: Millis,
    from: Rps,
    provided: Rps,
}

impl Surge {
    /// `rate` is from the newest scrape, so it may have fallen back since the surge.
    fn reason(&self, rate: Rps, sized_for: Rps) -> Option<Reason> {
        // A miss in the very first scrape looks like a surge from nothing, and changes no size.
        if rate < LEAST_REPORTED_RATE || self.provided <= Rps::ZERO {
            return None;
        }
        let noise = Rps((rate.0 / SCRAPE.seconds()).sqrt());
        let cause = match rate - self.from > noise * CLEAR_RISE {
            true => format!("Load surged from {} to {rate}", self.from),
            false => format!("Load surged or latency jumped a moment ago (load is now {rate})"),
        };
        Some(Reason::new("surge", format!("{cause}, so all services are sized for {sized_for}.")))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FrontDoor {
    forecast: Forecast,
    pub season: Season,
    pub outage: Outage,
    /// Each API's share of the front-door rate.
    shares: Vec<KalmanFilter>,
    mix_changed: Option<Millis>,
    surge: Option<Surge>,
    #[serde(skip)]
    watch: SurgeWatch,
    #[serde(rename = "is_strained")]
    is_severe_miss: bool,
    /// The last scrape's rate.
    pub rate: Rps,
}

impl FrontDoor {
    pub fn new(app: &App) -> Self {
        let shares = app.apis.iter().map(|api| KalmanFilter::new(api.share)).collect();
        Self { shares, ..Self::default() }
    }

    pub fn observe(
        &mut self,
        app: &App,
        rates: &[Rps],
        failed_share: f64,
        severe_miss: SevereMiss,
        now: Millis,
    ) {
        let waited_for = app.apis.iter().zip(rates).filter(|(api, _)| !api.background);
        let rate: Rps = waited_for.map(|(_, rate)| *rate).sum();
        self.rate = rate;
        self.outage.observe(now, rate, failed_share);
        if self.outage.is_on() && rate < self.forecast.level() {
            return;
        }
        self.season.observe(now - SCRAPE / 2.0, rate);
        let (before, was_unsettled) = (self.forecast.level(), self.is_unsettled(now));
        let is_surge = self.forecast.observe(now, rate);
        let by_chance = 1.0 + SUSPECTED_SURGE_DEVIATIONS * sampling_variance(before.0).sqrt();
        let hidden = |overload: f64, most: f64| (rate * overload * CLEARING).min(before * most);
        let (from, provided) = match (self.surge.filter(|_| was_unsettled), severe_miss) {
            // The requests that end now belong to the same surge, or waited in its queues.
            (Some(surge), _) => (surge.from, is_surge.then_some(rate.max(surge.provided))),
            // The scrape may have seen only the start of it.
            (None, SevereMiss::None) => (before, is_surge.then_some(rate + (rate - before))),
            (None, SevereMiss::New { overload } | SevereMiss::Lasting { overload }) if is_surge => {
                (before, Some((rate + (rate - before)).max(hidden(overload, HIDDEN_SURGE))))
            }
            (None, SevereMiss::New { overload })
                if rate > before * SUSPECTED_SURGE_RISE.max(by_chance) =>
            {
                (before, Some(hidden(overload, SUSPECTED_SURGE_FACTOR)))
            }
            (None, _) => (before, None),
        };
        self.surge = provided.map(|provided| Surge { time: now, from, provided }).or(self.surge);
        self.is_severe_miss = severe_miss != SevereMiss::None;
        let requests = rate.0 * SCRAPE.seconds();
        // Queues let quick requests overtake slow ones.
        let shows_mix = requests >= 1.0 && !self.is_unsettled(now);
        for (share, own) in self.shares.iter_mut().zip(rates).filter(|_| shows_mix) {
            let noise = share.value.max(requests.recip()) / requests;
            if share.observe(*own / rate, noise) {
                self.mix_changed = Some(now);
            }
        }
    }

    pub fn observe_arrivals(&mut self, arrivals: ArrivalPairs) {
        self.forecast.burstiness.observe(arrivals);
    }

    /// Returns whether `scrape` shows a surge that the usual scrapes have not.
    pub fn observe_fast_scrape(&mut self, scrape: &FastScrape, taken: Millis, now: Millis) -> bool {
        let sign = self.watch.observe(scrape, taken, self.upper(Millis::ZERO, now));
        let known = self.surge.filter(|_| self.is_unsettled(now));
        let from = known.map_or(self.forecast.level(), |it| it.from);
        let provided = match sign {
            Some(Sign::Rise(rate)) if known.is_none() => rate + (rate - from),
            Some(Sign::FullPods) => from * HIDDEN_SURGE,
            _ => return false,
        };
        let is_news = from > Rps::ZERO && known.is_none_or(|it| provided > it.provided);
        self.surge = is_news.then_some(Surge { time: now, from, provided }).or(self.surge);
        is_news
    }

    /// Copies everything from `earlier` except the mix, since the APIs may have changed.
    pub fn inherit(&mut self, earlier: &Self) {
        *self = Self { shares: std::mem::take(&mut self.shares), ..earlier.clone() };
    }

    pub fn is_unsettled(&self, now: Millis) -> bool {
        self.surge.is_some_and(|surge| now - surge.time < UNSETTLED)
    }

    pub fn shares(&self) -> Vec<f64> {
        self.shares.iter().map(|share| share.value).collect()
    }

    /// The mean load until the next decision, with no margin.
    pub fn mean(&self) -> Rps {
        self.forecast.next().max(self.outage.load_before().unwrap_or_default())
    }

    /// The load to size for, if new capacity takes `delay` to arrive.
    pub fn upper(&self, delay: Millis, now: Millis) -> Rps {
        let surge = self.surge.filter(|surge| now - surge.time < AFTER_SURGE).map(|surge| {
            if now - surge.time < SCRAPE || self.is_severe_miss && self.is_unsettled(now) {
                surge.provided
            } else {
                self.rate * AFTER_SURGE_FACTOR
            }
        });
        let is_recent = self.surge.is_some_and(|surge| now - surge.time < LONGEST_LAG);
        let newest = self.watch.rate(now).filter(|_| is_recent).unwrap_or_default();
        let surge = surge.unwrap_or_default().max(newest);
        let seasonal = self.season.rise(now, SCRAPE * 2.0 + delay);
        let forecast = self.forecast.upper(delay) * seasonal.unwrap_or(1.0);
        forecast.max(surge).max(self.outage.load_before().unwrap_or_default())
    }

    /// The reason for the size, if the load is unusual.
    pub fn reason(&self, delay: Millis, now: Millis) -> Option<Reason> {
        let (rate, provided) = (self.rate, self.upper(delay, now));
        let surge = self.surge.filter(|_| self.is_unsettled(now));
        if let Some(reason) = surge.and_then(|it| it.reason(rate, provided)) {
            return Some(reason);
        }
        if self.outage.holds(now) {
            let sentence = "Load fell sharply or requests failed. This may be an outage, so no capacity is removed.";
            return Some(Reason::new("outage", sentence));
        }
        if self.season.rise(now, SCRAPE * 2.0 + delay).is_some() {
            let sentence = format!(
                "Load rose at this time on each of the last two days, so the service is sized ahead for {provided}."
            );
            return Some(Reason::new("season", sentence));
        }
        let is_recent = self.mix_changed.is_some_and(|time| now - time < REPORT_FOR);
        let sentence = "The mix of API requests changed, so the service is sized for its new share of the load.";
        is_recent.then(|| Reason::new("mix-changed", sentence))
    }
}

#[cfg(test)]
mod tests {
    use tailfit_core::Api;

    use super::*;

    const NEW_MISS: SevereMiss = SevereMiss::New { overload: 2.0 };

    /// The surge that is reported after steady load at `usual`, and then the scrapes in `then`.
    fn reported(usual: &[f64], then: &[(f64, SevereMiss)]) -> Option<String> {
        let app = App::new(Vec::new(), vec![Api::uniform("all", 1.0, Vec::new())]);
        let (mut front_door, mut now) = (FrontDoor::new(&app), Millis::ZERO);
        for (rate, miss) in usual.iter().map(|it| (*it, SevereMiss::None)).chain(then.to_vec()) {
            now += SCRAPE;
            front_door.observe(&app, &[Rps(rate)], 0.0, miss, now);
        }
        let surge = front_door.reason(Millis::ZERO, now).filter(|it| it.code == "surge");
        surge.map(|it| it.sentence.into_owned())
    }

    #[test]
    fn a_surge_is_reported_only_with_figures_that_show_it() {
        let surge = |usual, rates: &[f64]| {
            reported(&[usual; 20], &Vec::from_iter(rates.iter().map(|it| (*it, SevereMiss::None))))
        };
        assert!(surge(100.0, &[300.0]).unwrap().starts_with("Load surged from 100 req/s to 300"));
        assert!(surge(0.02, &[5.5]).unwrap().starts_with("Load surged from 0.02 req/s to 5.5"));
        assert!(surge(100.0, &[150.0, 100.0]).unwrap().contains("(load is now 100 req/s)"));
        assert_eq!([surge(0.0, &[1.5]), surge(0.0, &[1.5, 0.0])], [None, None]);
        assert_eq!(reported(&[], &[(100.0, NEW_MISS)]), None);
    }

    #[test]
    fn a_fast_surge_can_turn_out_larger_and_is_held_while_the_usual_rates_lag() {
        let app = App::new(Vec::new(), vec![Api::uniform("all", 1.0, Vec::new())]);
        let (mut front_door, mut provided) = (FrontDoor::new(&app), Vec::new());
        for second in 0..1100 {
            let now = Millis::from_seconds(second.into());
            let (rate, slow_share) = match second {
                ..1000 => (200.0, 0.0),
                1000..1004 => (260.0, 0.0),
                1004..1010 => (260.0, 1.0),
                _ => (400.0, 0.0),
            };
            let scrape = FastScrape { interval: Millis(1000.0), rate: Rps(rate), slow_share };
            front_door.observe_fast_scrape(&scrape, now, now);
            if second % 15 == 0 {
                front_door.observe(&app, &[Rps(200.0)], 0.0, SevereMiss::None, now);
            }
            provided.push(front_door.upper(Millis::ZERO, now).0.round());
        }
        assert_eq!([999, 1001, 1005, 1099].map(|it| provided[it]), [200.0, 320.0, 600.0, 400.0]);
    }

    #[test]
    fn slow_requests_suggest_a_surge_only_with_a_rise_that_chance_does_not_explain() {
        let is_surge = |usual: f64| reported(&[usual; 20], &[(usual * 1.06, NEW_MISS)]);
        assert_eq!([20.0, 400.0].map(|it| is_surge(it).is_some()), [false, true]);
    }
}
