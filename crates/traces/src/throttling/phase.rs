//! Whether moments cluster at one phase of the CFS period.

use std::ops::Range;

use tailfit_core::{CFS_PERIOD, Nanos, stats};

const PERIOD: i64 = CFS_PERIOD.nanos().0;
const BINS: usize = 100;
const BIN: i64 = PERIOD / BINS as i64;
const WIDTHS: [usize; 12] = [4, 7, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80];
/// A log-likelihood ratio that uniform moments reach about once in a million tries.
const SIGNIFICANT: f64 = 18.0;
/// The least share of long pauses that throttling must explain.
const LEAST_EXPLAINED: f64 = 0.2;

/// The bins, counted from a window's start, in which a throttled pod is certainly stopped.
const STOPPED_BINS: Range<usize> = 82..97;
/// Clock skew and network delay between two hosts add up to less than this.
const SAME_PHASE: i64 = 8 * BIN;
/// The share of stalls that a window must hold.
const COVERED: f64 = 0.98;

/// How many moments fall in each bin of the period.
type Histogram = [f64; BINS];

/// The part of each period in which a pod resumes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PhaseWindow {
    start: i64,
    width: i64,
}

impl PhaseWindow {
    /// The window in which the pauses end, if they cluster there beyond chance, and more than their
    /// starts do. Periodic load, or a throttled neighbour, makes the starts cluster too.
    pub fn of(pauses: &[(Nanos, Nanos)]) -> Option<Self> {
        let ends = histogram(pauses.iter().map(|pause| pause.1));
        let (evidence, window, explained) = densest(&ends)?;
        let at_start =
            densest(&histogram(pauses.iter().map(|pause| pause.0))).map_or(0.0, |it| it.0);
        (evidence > SIGNIFICANT && explained > LEAST_EXPLAINED && evidence > 1.5 * at_start)
            .then(|| window.widened(&ends))
    }

    /// Most pauses end as the period begins, but a backlog clears for as long as the quota lasts.
    /// The bins just before, in which the pod is stopped, show how many pauses end by chance.
    fn widened(self, ends: &Histogram) -> Self {
        let count = |offset: usize| ends[((self.start / BIN) as usize + offset) % BINS];
        let by_chance = stats::mean(STOPPED_BINS.map(count));
        let excess = |bins: usize| (0..bins).map(|offset| count(offset) - by_chance).sum::<f64>();
        let covers = |bins: &usize| excess(*bins) >= COVERED * excess(STOPPED_BINS.start);
        let bins = (1..STOPPED_BINS.start).find(covers).unwrap_or(STOPPED_BINS.start);
        Self { width: self.width.max(bins as i64 * BIN), ..self }
    }

    /// Allows for skew between hosts and for the reply's way back.
    pub fn padded(self) -> Self {
        Self { start: self.start - 3 * BIN, width: (self.width + 10 * BIN).min(PERIOD - 5 * BIN) }
    }

    pub fn contains(self, moment: Nanos) -> bool {
        (moment.0.rem_euclid(PERIOD) - self.start).rem_euclid(PERIOD) < self.width
    }

    /// Whether a period begins between `from` and `to`, as it must if they bound a stall.
    pub fn opens_during(self, from: Nanos, to: Nanos) -> bool {
        let since_opening = (to.0.rem_euclid(PERIOD) - self.padded().start).rem_euclid(PERIOD);
        to - from > Nanos(since_opening)
    }

    /// Whether it opens when `other` does, as two windows with one cause would.
    pub fn coincides_with(self, other: Self) -> bool {
        let apart = (self.start - other.start).rem_euclid(PERIOD);
        apart.min(PERIOD - apart) <= SAME_PHASE
    }

    /// The share of all time that is in the window.
    pub fn share(self) -> f64 {
        self.width as f64 / PERIOD as f64
    }

    /// How much of `from..to` is in the window.
    pub fn overlap(self, from: Nanos, to: Nanos) -> Nanos {
        let so_far = |moment: Nanos| {
            let since = (moment - Nanos(self.start)).0;
            since.div_euclid(PERIOD) * self.width + since.rem_euclid(PERIOD).min(self.width)
        };
        Nanos(so_far(to)) - Nanos(so_far(from))
    }
}

fn histogram(moments: impl Iterator<Item = Nanos>) -> Histogram {
    let mut counts = [0.0; BINS];
    moments.for_each(|moment| counts[(moment.0.rem_euclid(PERIOD) / BIN) as usize] += 1.0);
    counts
}

/// The likeliest window, with its log-likelihood ratio and the share of moments that it holds
/// beyond chance.
fn densest(counts: &Histogram) -> Option<(f64, PhaseWindow, f64)> {
    let total: f64 = counts.iter().sum();
    let candidate = |(width, start): (usize, usize)| {
        let inside: f64 = (start..start + width).map(|bin| counts[bin % BINS]).sum();
        let (seen, chance) = (inside / total, width as f64 / BINS as f64);
        let term = |p: f64, q: f64| if p > 0.0 { p * (p / q).ln() } else { 0.0 };
        let evidence = total * (term(seen, chance) + term(1.0 - seen, 1.0 - chance));
        let window = PhaseWindow { start: start as i64 * BIN, width: width as i64 * BIN };
        (seen > chance).then_some((evidence, window, (seen - chance) / (1.0 - chance)))
    };
    let all = WIDTHS.into_iter().flat_map(|width| (0..BINS).map(move |start| (width, start)));
    all.filter_map(candidate).max_by(|a, b| a.0.total_cmp(&b.0))
}
