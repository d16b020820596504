//! Describes the recent past at each of many lengths, in terms that hold no unit of time or of memory.

use super::usage::Sample;

pub(super) const INPUTS: usize = 41;
/// Each stretch is cut into this many parts, of which the first is the newest.
const PARTS: usize = 8;
/// In slots. Each further stretch is √2 times as long.
const SHORTEST: f32 = 4.0;
const FEWEST_SAMPLES: usize = 3;
/// Samples are merged while they lie within this share of their age, which bounds the work on a long history.
const RESOLUTION: f32 = 1.0 / 40.0;
/// Less room than this share of the limit counts as this much.
const LEAST_ROOM: f32 = 0.004;
/// A share above this is in some other unit.
const LARGEST_SHARE: f32 = 1.5;
/// From this many slots on, a stretch is not told from a longer one.
const LONG: f32 = 32.0;
/// In slots.
const LONGEST_BRIDGED: f32 = 3.0;
/// In cores. It keeps the ratio of two idle stretches near one.
const IDLE_CPU: f32 = 0.003;

/// One stretch of the recent past.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    /// In slots.
    pub length: f32,
    pub is_heap: bool,
    pub inputs: [f32; INPUTS],
}

/// One or more samples. `beside` is the level of the memory that is not being judged.
#[derive(Clone, Copy)]
struct Cell {
    age: f32,
    low: f32,
    high: f32,
    beside: f32,
    cpu: f32,
}

impl Cell {
    const EMPTY: Self =
        Self { age: 0.0, low: f32::NAN, high: f32::NAN, beside: f32::NAN, cpu: f32::NAN };

    fn add(&mut self, other: &Self) {
        (self.low, self.high) = (self.low.min(other.low), self.high.max(other.high));
        self.beside = self.beside.max(other.beside);
        self.cpu =
            if self.cpu.is_nan() { other.cpu } else { self.cpu.midpoint(or(other.cpu, self.cpu)) };
    }
}

fn or(value: f32, other: f32) -> f32 {
    if value.is_nan() { other } else { value }
}

/// The stretches that end at the last sample. It is empty if too little is known.
pub(super) fn stretches(samples: &[Sample]) -> Vec<Stretch> {
    // A cgroup driver that does not count resident memory reports zero.
    let has_resident = samples.iter().rev().any(|it| it.resident > 0.0);
    let memory = cells(samples, |it| {
        [if has_resident { it.resident } else { it.working_set }, it.working_set]
    });
    let heap = cells(samples, |it| [it.heap, it.resident]);
    let mut all = Vec::new();
    for (cells, is_heap) in [(&memory, false), (&heap, true)] {
        let Some(oldest) = cells.last() else { continue };
        let (whole, mut length) = (oldest.age + 1.0, SHORTEST);
        loop {
            let inputs = describe(cells, length.min(whole), [is_heap, !heap.is_empty()]);
            all.extend(inputs.map(|inputs| Stretch { length: length.min(whole), is_heap, inputs }));
            if length >= whole {
                break;
            }
            length *= std::f32::consts::SQRT_2;
        }
    }
    all
}

/// The newest first. It is empty if there are too few values, or none that is recent.
fn cells(samples: &[Sample], levels: impl Fn(&Sample) -> [f32; 2]) -> Vec<Cell> {
    let is_known = |it: &&Sample| levels(it)[0] > 0.0 && levels(it)[0] <= LARGEST_SHARE;
    let (mut known, mut cells) =
        (samples.iter().rev().filter(is_known).peekable(), Vec::<Cell>::new());
    let Some(now) = known.peek().map(|it| it.slot) else { return cells };
    for sample in known {
        let ([level, beside], age) = (levels(sample), now - sample.slot);
        let own = Cell { age, low: level, high: level, beside, cpu: sample.cpu };
        match cells.last_mut().filter(|it| age - it.age < it.age * RESOLUTION) {
            Some(cell) => cell.add(&own),
            None => cells.push(own),
        }
    }
    let is_stale = samples.last().is_some_and(|it| it.slot - now > LONG);
    if cells.len() < FEWEST_SAMPLES || is_stale { Vec::new() } else { cells }
}

/// A part with no sample takes values between those of its neighbours, or in a long gap those from before the gap. A
/// line across that would make a step look like a leak.
fn parts(cells: &[Cell], length: f32) -> [Cell; PARTS] {
    let mut parts = [Cell::EMPTY; PARTS];
    let last = (PARTS - 1) as f32;
    for cell in cells {
        let place = if length < PARTS as f32 {
            (cell.age / (length - 1.0) * last).round()
        } else {
            cell.age / length * PARTS as f32
        };
        parts[place.min(last) as usize].add(cell);
    }
    for at in 1..PARTS {
        let Some(next) = (at..PARTS).find(|it| !parts[*it].low.is_nan()) else {
            parts[at] = parts[at - 1];
            continue;
        };
        let (newer, older, empty) = (parts[at - 1], parts[next], (next - at) as f32);
        let weight =
            if empty * length / PARTS as f32 > LONGEST_BRIDGED { 1.0 } else { 1.0 / (empty + 1.0) };
        let between = |newer: f32, older: f32| newer + (older - newer) * weight;
        (parts[at].low, parts[at].high) =
            (between(newer.low, older.low), between(newer.high, older.high));
    }
    parts
}

/// `None` if the stretch holds too few samples.
fn describe(cells: &[Cell], length: f32, [is_heap, has_heap]: [bool; 2]) -> Option<[f32; INPUTS]> {
    let (own, before) = cells.split_at(cells.partition_point(|it| it.age < length));
    let oldest = own.get(FEWEST_SAMPLES - 1).and(own.last())?;
    let (parts, present) = (parts(own, length), own[0].high);
    let (newest, first) = (parts[0], parts[PARTS - 1]);
    let room_above = |level: f32| (1.0 - level).max(LEAST_ROOM);
    let room = room_above(newest.high);
    let scaled = |change: f32, room: f32| or((2.0 * change / room).asinh() / 2.0, 0.0);
    let [whole, earlier] = [&parts[..], before].map(|cells| {
        let mut all = Cell::EMPTY;
        cells.iter().for_each(|it| all.add(it));
        all
    });
    let range = whole.high - whole.low + LEAST_ROOM / 2.0;
    let rises = parts.windows(2).map(|pair| (pair[0].low - pair[1].low) / range);
    let travelled: f32 = own.windows(2).map(|pair| (pair[0].high - pair[1].high).abs()).sum();
    let mut beside = parts.iter().map(|it| it.beside).filter(|it| !it.is_nan());
    let [beside, beside_first] =
        [beside.clone().next(), beside.next_back()].map(|it| it.unwrap_or(present));
    let older_cpu = parts[PARTS / 2..].iter().map(|it| it.cpu).fold(f32::NAN, f32::min);
    let cpu_rise =
        |cpu: f32| or(((cpu + IDLE_CPU) / (older_cpu + IDLE_CPU)).ln().clamp(-3.0, 3.0) / 2.0, 0.0);
    let seen_before = before.last().map_or(0.0, |it| (it.age + 1.0) / length - 1.0);

    let mut inputs = Vec::with_capacity(INPUTS);
    inputs.extend(parts[1..].iter().map(|it| scaled(newest.low - it.low, room)));
    inputs.extend(parts[1..].iter().map(|it| scaled(newest.high - it.high, room)));
    inputs.extend(parts.iter().map(|it| 2.0 * (it.low - whole.low) / range - 1.0));
    inputs.extend([
        scaled(newest.high - newest.low, room),
        scaled(newest.high - present, room),
        (range / room).ln() / 3.0,
        range.ln() / 3.0 + 1.0,
        4.0 * rises.fold(f32::INFINITY, f32::min),
        (present - oldest.high) / (travelled + LEAST_ROOM / 2.0),
        room.ln() / 2.0 + 1.0,
        2.0 * present - 1.0,
        length.min(LONG).ln() - 2.5,
        seen_before.clamp(0.0, LONG).ln_1p() / 2.0,
        scaled(present - earlier.high, room),
        scaled(earlier.high - earlier.low, room),
        scaled(first.low - earlier.low, room),
        room_above(beside).ln() / 2.0 + 1.0,
        scaled(beside - beside_first, room_above(beside)),
        cpu_rise(parts[0].cpu),
        cpu_rise(parts[1].cpu),
        is_heap.into(),
        has_heap.into(),
    ]);
    inputs.try_into().ok()
}
