//! DGW-sD: discriminative guided warping with shapeDTW (Iwana and Uchida, ICPR 2020).
//!
//! A new case is an old one, stretched in time to line up with a teacher of its class. The teacher
//! is the one among a few that is nearest to its own class and farthest from the others.

use rand::seq::IndexedRandom;
use rayon::prelude::*;
use tailfit_core::{hash, stats};
use tailfit_learn::random;

use crate::preprocessing::{Case, Dataset, Layout};

/// The number of candidates drawn from the same class, and also from the other classes.
const CANDIDATES: usize = 3;
/// Caps the shape descriptor's width and the warping band, so that long series stay fast.
const MAX_WIDTH: usize = 20;

/// A case in step-major order with its ends repeated, so that the shape descriptor around each step is one slice.
struct Shapes {
    values: Vec<f32>,
    channels: usize,
    width: usize,
}

impl Shapes {
    fn of(case: &Case, Layout { channels, steps, .. }: Layout) -> Self {
        let width = (steps / 10).clamp(5, MAX_WIDTH);
        let step = |at: usize| {
            case.values.iter().skip(at.saturating_sub(width / 2).min(steps - 1)).step_by(steps)
        };
        Self { values: (0..steps + width).flat_map(step).copied().collect(), channels, width }
    }

    fn about(&self, step: usize) -> &[f32] {
        &self.values[step * self.channels..][..self.width * self.channels]
    }

    /// The cost of the best alignment, and for each pair on it, the step of `other`.
    fn align(&self, other: &Self, steps: usize) -> (f32, Vec<usize>) {
        let band = steps.div_ceil(10).min(MAX_WIDTH);
        let cell = |own: usize, theirs: usize| own * (2 * band + 1) + theirs + band - own;
        let mut costs = vec![f32::INFINITY; steps * (2 * band + 1)];
        let best_before = |costs: &[f32], own: usize, theirs: usize| {
            let back = |(a, b): (usize, usize)| Some((own.checked_sub(a)?, theirs.checked_sub(b)?));
            let before = [(1, 1), (1, 0), (0, 1)].into_iter().filter_map(back);
            let near = before.filter(|(a, b)| a.abs_diff(*b) <= band);
            near.map(|(a, b)| (costs[cell(a, b)], (a, b))).min_by(|a, b| a.0.total_cmp(&b.0))
        };
        for own in 0..steps {
            for theirs in own.saturating_sub(band)..steps.min(own + band + 1) {
                let squares =
                    self.about(own).iter().zip(other.about(theirs)).map(|(a, b)| (a - b) * (a - b));
                costs[cell(own, theirs)] = squares.sum::<f32>().sqrt()
                    + best_before(&costs, own, theirs).map_or(0.0, |it| it.0);
            }
        }
        let last = (steps - 1, steps - 1);
        let path = std::iter::successors(Some(last), |(own, theirs)| {
            Some(best_before(&costs, *own, *theirs)?.1)
        });
        let mut path: Vec<usize> = path.map(|(_, theirs)| theirs).collect();
        path.reverse();
        (costs[cell(last.0, last.1)], path)
    }
}

/// `case` read at the steps of `path`, and brought back to its length.
fn along(case: &Case, path: &[usize], steps: usize) -> Case {
    // In a long window, rounding can take the last place past the end.
    let last = path.len() - 1;
    let place = |step: usize| ((step * last) as f32 / (steps - 1) as f32).min(last as f32);
    let read = |series: &[f32], place: f32| {
        let [before, after] = [place.floor(), place.ceil()].map(|it| series[path[it as usize]]);
        before + (after - before) * place.fract()
    };
    let channels = case.values.chunks_exact(steps);
    let values = channels.flat_map(|series| (0..steps).map(move |it| read(series, place(it))));
    Case { values: values.collect(), length: steps }
}

/// One new case for each example, of the same class.
pub fn warped(dataset: &Dataset<'_>, seed: u64) -> Vec<Case> {
    let (Dataset { layout, examples }, steps) = (dataset, dataset.layout.steps);
    let shapes: Vec<Shapes> = examples.iter().map(|(it, _)| Shapes::of(it, *layout)).collect();
    let sides = |class: usize| (0..examples.len()).partition(|it| examples[*it].1 == class);
    let sides: Vec<(Vec<usize>, Vec<usize>)> = (0..layout.classes).map(sides).collect();
    let warp = |(student, (case, class)): (usize, &(&Case, usize))| {
        let (mut random, (alike, unlike)) =
            (random(hash::mix(seed, student as u64)), &sides[*class]);
        let peers = alike.sample(&mut random, CANDIDATES + 1).copied().filter(|it| *it != student);
        let peers: Vec<usize> = peers.take(CANDIDATES).collect();
        let others: Vec<usize> = unlike.sample(&mut random, CANDIDATES).copied().collect();
        let distance = |from: usize, group: &[usize]| {
            let rest = group.iter().filter(|it| **it != from);
            stats::mean(rest.map(|it| shapes[from].align(&shapes[*it], steps).0.into()))
        };
        let merits = peers.iter().map(|it| (distance(*it, &others) - distance(*it, &peers), *it));
        let teacher = merits.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(student, |it| it.1);
        along(case, &shapes[teacher].align(&shapes[student], steps).1, steps)
    };
    examples.par_iter().enumerate().map(warp).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_window_is_read_to_its_end_and_no_further() {
        let (steps, case) = (4096, Case { values: vec![1.0; 4096], length: 4096 });
        for length in 4100..4110 {
            let path = Vec::from_iter((0..length).map(|it| it.min(steps - 1)));
            assert_eq!(along(&case, &path, steps).values, case.values);
        }
    }

    #[test]
    fn a_case_keeps_its_values_and_takes_its_teachers_timing() {
        let step = |at: usize, height: f32| Case {
            values: (0..60).map(|it| if it < at { 0.0 } else { height }).collect(),
            length: 60,
        };
        let cases = [step(28, 1.0), step(33, 1.1), step(0, -1.0)];
        let layout = Layout { channels: 1, steps: 60, classes: 2 };
        let new = warped(&Dataset { layout, examples: cases.iter().zip([0, 0, 1]).collect() }, 0);
        let rise = |case: &Case| case.values.iter().position(|it| *it > 0.5).unwrap();
        assert!((30..=33).contains(&rise(&new[0])), "{}", rise(&new[0]));
        assert_eq!((new[0].values[59], &new[2].values), (1.0, &cases[2].values));
    }
}
