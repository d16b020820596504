//! Finds a leak: memory whose floor rises for as long as the process lives.

use tailfit_core::{DAY, HOUR, Mebibytes, Millis, Series};

/// A fall to this share in one step is taken for a restart.
const RESTART: f64 = 0.75;
/// A run is cut into this many parts, and the floor must rise from each to the next.
const PARTS: usize = 4;
const LEAST_POINTS: usize = 2 * PARTS;
/// A shorter rise may be a cache that fills.
const LEAST_RUN_HOURS: f64 = 4.0;
/// Rising runs must take this share of the history.
const LEAST_SHARE: f64 = 0.7;
/// The floor must rise by this share in a run, or by the second if only one run shows it.
const LEAST_RISE: f64 = 0.2;
const LEAST_LONE_RISE: f64 = 0.5;
/// A slower rise, as a share of the mean floor in a day, is growth.
const LEAST_DAILY_RISE: f64 = 0.04;

struct Rise {
    points: usize,
    share: f64,
    daily: Mebibytes,
}

/// By how much the leak grows in a day. `None` if there is none.
pub(crate) fn daily_rise(all: &[&Series]) -> Option<Mebibytes> {
    let (mut rises, mut total) = (Vec::new(), 0);
    for series in all {
        let points = Vec::from_iter(series.points());
        total += points.len();
        rises.extend(points.chunk_by(|a, b| b.1 > RESTART * a.1).filter_map(rise));
    }
    let rising: usize = rises.iter().map(|it| it.points).sum();
    let is_clear = rises.len() > 1 || rises.first()?.share >= LEAST_LONE_RISE;
    (is_clear && rising as f64 >= LEAST_SHARE * total as f64)
        .then(|| rises.iter().map(|it| it.daily).sum::<Mebibytes>() / rises.len() as f64)
}

fn rise(run: &[(Millis, f64)]) -> Option<Rise> {
    let length = run.last()?.0 - run.first()?.0;
    if run.len() < LEAST_POINTS || length / HOUR < LEAST_RUN_HOURS {
        return None;
    }
    let floors: [f64; PARTS] = std::array::from_fn(|part| {
        let own = &run[part * run.len() / PARTS..(part + 1) * run.len() / PARTS];
        own.iter().map(|it| it.1).fold(f64::INFINITY, f64::min)
    });
    let whole = floors[PARTS - 1] - floors[0];
    // A cache levels off, and a new release is one step. A leak rises about equally in every part.
    let is_even = floors.windows(2).all(|it| it[1] - it[0] >= whole / (2 * (PARTS - 1)) as f64);
    let daily = whole / (length / DAY * (PARTS - 1) as f64 / PARTS as f64);
    let share = whole / floors[0].max(1.0);
    let is_fast = daily >= LEAST_DAILY_RISE * floors[0].midpoint(floors[PARTS - 1]);
    (is_even && is_fast && share >= LEAST_RISE).then_some(Rise {
        points: run.len(),
        share,
        daily: Mebibytes(daily),
    })
}
