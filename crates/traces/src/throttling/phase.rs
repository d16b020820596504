//! Whether moments cluster at one phase of the CFS period.

use tailfit_core::{CFS_PERIOD, Nanos};

const PERIOD: i64 = CFS_PERIOD.nanos().0;
const BINS: usize = 100;
const BIN: i64 = PERIOD / BINS as i64;
const WIDTHS: [usize; 12] = [4, 7, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80];
/// A log-likelihood ratio that uniform moments reach about once in a million tries.
const SIGNIFICANT: f64 = 18.0;
/// The least share of long pauses that throttling must explain.
const LEAST_EXPLAINED: f64 = 0.2;

/// The part of each period in which a pod resumes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Window {
    start: i64,
    width: i64,
}

impl Window {
    /// The window in which the pauses end, if that is not chance and not how they began.
    /// Periodic load, or a throttled neighbour, makes pauses begin in step as well.
    pub fn of(pauses: &[(Nanos, Nanos)]) -> Option<Self> {
        let (evidence, window, explained) = densest(pauses.iter().map(|pause| pause.1))?;
        let (at_start, ..) =
            densest(pauses.iter().map(|pause| pause.0)).unwrap_or((0.0, window, 0.0));
        (evidence > SIGNIFICANT && explained > LEAST_EXPLAINED && evidence > 1.5 * at_start)
            .then_some(window)
    }

    /// Allows for skew between hosts and for the reply's way back.
    pub fn padded(self) -> Self {
        Self { start: self.start - 3 * BIN, width: (self.width + 10 * BIN).min(PERIOD - 5 * BIN) }
    }

    pub fn contains(self, moment: Nanos) -> bool {
        (moment.0.rem_euclid(PERIOD) - self.start).rem_euclid(PERIOD) < self.width
    }

    /// Whether it opens when `other` does, as two windows with one cause would.
    pub fn coincides_with(self, other: Self) -> bool {
        other.padded().contains(Nanos(self.start))
            && self.padded().contains(Nanos(other.start + BIN))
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

/// The likeliest window: the evidence for it, and the share of moments beyond chance in it.
fn densest(moments: impl Iterator<Item = Nanos>) -> Option<(f64, Window, f64)> {
    let mut counts = [0.0; BINS];
    moments.for_each(|moment| counts[(moment.0.rem_euclid(PERIOD) / BIN) as usize] += 1.0);
    let total: f64 = counts.iter().sum();
    let candidate = |(width, start): (usize, usize)| {
        let inside: f64 = (start..start + width).map(|bin| counts[bin % BINS]).sum();
        let (seen, chance) = (inside / total, width as f64 / BINS as f64);
        let term = |p: f64, q: f64| if p > 0.0 { p * (p / q).ln() } else { 0.0 };
        let evidence = total * (term(seen, chance) + term(1.0 - seen, 1.0 - chance));
        let window = Window { start: start as i64 * BIN, width: width as i64 * BIN };
        (seen > chance).then_some((evidence, window, (seen - chance) / (1.0 - chance)))
    };
    let all = WIDTHS.into_iter().flat_map(|width| (0..BINS).map(move |start| (width, start)));
    all.filter_map(candidate).max_by(|a, b| a.0.total_cmp(&b.0))
}
