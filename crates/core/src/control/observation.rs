//! What a controller observes. Any measurement may be missing or stale.

use crate::{Cores, Millis, Objective, Pods, Rps, WarmUp};

/// The usual time between scrapes.
pub const SCRAPE: Millis = Millis::from_seconds(15.0);
/// A measurement is stale once it has missed two scrapes.
const STALE_AFTER: Millis = Millis::from_seconds(40.0);
/// By this long after a pod became ready, its loan has been granted, withdrawn or refused.
const LOAN_PENDING: Millis = Millis::from_seconds(90.0);

/// The application at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    /// The time, from any fixed start.
    pub time: Millis,
    /// The rate of finished requests, for each API in the application's order.
    pub rates: Measurement<Vec<Rps>>,
    /// The share of front-door requests that failed. If it is missing while `rates` is fresh, none
    /// failed.
    pub failed_share: Measurement<f64>,
    /// For each objective, the requests that it covers.
    pub tails: Vec<Measurement<Tail>>,
    /// The newest seconds of the front door, if its counter is scraped that often.
    pub fast_scrape: Measurement<FastScrape>,
    /// How closely the traced requests of the last scrape followed each other.
    pub arrivals: Measurement<ArrivalPairs>,
    /// By id. `None` is a service with no workload.
    pub services: Vec<Option<ServiceState>>,
}

/// The requests of one scrape, against one objective. A failed request counts as too slow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tail {
    /// How many there were.
    pub requests: f64,
    /// How many of them were slower than the objective's limit.
    pub too_slow: f64,
    /// The objective's percentile, which is infinite if enough of them failed.
    pub latency: Millis,
}

/// The front-door requests that ended between two scrapes of a counter that is scraped every few seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FastScrape {
    /// The time between the two.
    pub interval: Millis,
    /// Their rate.
    pub rate: Rps,
    /// The share of them that was slower than [`FastScrape::slow_from`].
    pub slow_share: f64,
}

impl FastScrape {
    /// A counter that is scraped less often shows a surge hardly sooner than the usual scrape does.
    pub const LONGEST_INTERVAL: Millis = Millis::from_seconds(5.0);

    /// The latency from which a request is slow. It is infinite unless an objective for the tail of all
    /// requests says so, since most requests may be slower than any other objective's limit.
    pub fn slow_from<'a>(objectives: impl IntoIterator<Item = &'a Objective>) -> Millis {
        let of_tail =
            |it: &&Objective| it.target.api.is_none() && it.target.percentile.fraction() >= 0.9;
        let limits = objectives.into_iter().filter(of_tail).map(|it| it.limit);
        limits.reduce(Millis::max).unwrap_or(Millis(f64::INFINITY))
    }
}

/// Pairs of requests that arrived within a moment of each other.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ArrivalPairs {
    /// How many there were.
    pub close: f64,
    /// How many there would be if requests arrived independently, at the rate of the seconds around them.
    pub expected: f64,
}

/// One workload.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceState {
    /// The replicas in its spec, and the size at which a new pod starts.
    pub template: Pods,
    /// Its pods, without those that are terminating. A rollout has more than the spec.
    pub pods: Vec<PodState>,
    /// Whether a rollout or a canary is under way.
    pub rolling_out: bool,
    /// The rate of calls to it, from any caller.
    pub calls: Measurement<Rps>,
    /// The mean number of calls that its pods held, as their spans show it.
    pub open_calls: Measurement<f64>,
    /// Its own time per call, from sampled traces.
    pub own_time: Measurement<OwnTime>,
}

/// The time of a call, without the calls that it waits for in turn.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OwnTime {
    /// The mean.
    pub mean: Millis,
    /// The median.
    pub median: Millis,
    /// The 95th percentile.
    pub p95: Millis,
    /// The number of traces that these figures come from.
    pub traces: usize,
}

/// One pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodState {
    /// Unique among the service's pods.
    pub id: u64,
    /// When it was made.
    pub created: Millis,
    /// When it became ready, if it is.
    pub ready_since: Option<Millis>,
    /// The CPU request that the kubelet has applied, which may differ from the spec.
    pub request: Cores,
    /// The CPU limit that the kubelet has applied.
    pub limit: Option<Cores>,
    /// A resize that was requested but is not applied: in progress, deferred or refused.
    pub resize: Option<Resize>,
    /// The CPU that it used.
    pub used: Measurement<Cores>,
    /// The share of its CFS periods that were throttled.
    pub throttled: Measurement<f64>,
}

/// A size that has been asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resize {
    /// The request.
    pub request: Cores,
    /// When it was asked for.
    pub since: Millis,
}

impl PodState {
    /// The request of its pending resize, or else its current request.
    pub fn desired_request(&self) -> Cores {
        self.resize.map_or(self.request, |resize| resize.request)
    }

    /// Whether its pending resize is a loan for its warm-up, since it is for more than was `decided`.
    pub fn awaits_loan(&self, decided: Cores, warm_up: Option<WarmUp>, now: Millis) -> bool {
        let is_new = warm_up.is_some() && !self.is_ready_for(LOAN_PENDING, now);
        is_new && self.desired_request() > decided.max(self.request)
    }

    /// Whether it has been ready for at least `time`.
    pub fn is_ready_for(&self, time: Millis, now: Millis) -> bool {
        self.ready_since.is_some_and(|since| now - since >= time)
    }
}

impl ServiceState {
    /// A workload of which nothing has been measured.
    pub fn new(template: Pods, pods: Vec<PodState>) -> Self {
        let (calls, open_calls, own_time) = Default::default();
        Self { template, pods, rolling_out: false, calls, open_calls, own_time }
    }

    /// The pods that take calls.
    pub fn ready(&self) -> impl Iterator<Item = &PodState> + Clone {
        self.pods.iter().filter(|pod| pod.ready_since.is_some())
    }

    /// The request of its smallest ready pod, which saturates first. With no ready pod, the
    /// template's.
    pub fn least_request(&self) -> Cores {
        self.ready().map(|pod| pod.request).reduce(Cores::min).unwrap_or(self.template.request)
    }
}

/// A measurement, with the time at which it was taken.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement<T>(Option<(T, Millis)>);

impl<T> Default for Measurement<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Measure> Measurement<T> {
    /// An impossible value, such as NaN, is stored as missing.
    pub fn new(value: T, taken: Millis) -> Self {
        Self(value.is_sound().then_some((value, taken)))
    }

    /// Its value, unless that is missing or stale.
    pub fn fresh(&self, now: Millis) -> Option<&T> {
        self.after(now - STALE_AFTER)
    }

    /// Its value, if that was taken after `time`.
    pub fn after(&self, time: Millis) -> Option<&T> {
        self.0.as_ref().filter(|(_, taken)| *taken > time).map(|(value, _)| value)
    }

    /// When it was taken.
    pub fn taken(&self) -> Option<Millis> {
        self.0.as_ref().map(|(_, taken)| *taken)
    }
}

/// What a [`Measurement`] can hold.
pub trait Measure {
    /// Whether the value is possible.
    fn is_sound(&self) -> bool;
}

impl Measure for f64 {
    fn is_sound(&self) -> bool {
        (0.0..1e12).contains(self)
    }
}

impl Measure for Cores {
    fn is_sound(&self) -> bool {
        self.0.is_sound()
    }
}

impl Measure for Rps {
    fn is_sound(&self) -> bool {
        self.0.is_sound()
    }
}

impl Measure for Vec<Rps> {
    fn is_sound(&self) -> bool {
        !self.is_empty() && self.iter().all(Measure::is_sound)
    }
}

impl Measure for Tail {
    fn is_sound(&self) -> bool {
        let is_counted = self.requests.is_sound() && self.too_slow.is_sound();
        is_counted && self.requests > 0.0 && self.latency >= Millis::ZERO
    }
}

impl Measure for FastScrape {
    fn is_sound(&self) -> bool {
        self.interval > Millis::ZERO && self.rate.is_sound() && self.slow_share.is_sound()
    }
}

impl Measure for ArrivalPairs {
    fn is_sound(&self) -> bool {
        self.close.is_sound() && self.expected.is_sound() && self.expected > 0.0
    }
}

impl Measure for OwnTime {
    fn is_sound(&self) -> bool {
        [self.mean, self.median, self.p95].iter().all(|time| time.0.is_sound())
    }
}
