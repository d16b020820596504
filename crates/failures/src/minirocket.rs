//! MiniRocket (Dempster, Schmidt and Webb, KDD 2021): how often each of many fixed convolutions
//! passes a bias, under a linear classifier.

use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use tailfit_core::hash;
use tailfit_learn::{Dense, Learner, Matrix, Parameters, Random, Schedule, fit, random, wide};

use crate::frame::{Case, Layout, Lesson};
use crate::softmax::{cross_entropy, rows};

const TAPS: usize = 9;
/// The ways to choose the three taps that weigh 2. The others weigh −1.
const KERNELS: usize = 84;
const BIASES_OF_A_KERNEL: usize = 119;
const FEATURES: usize = KERNELS * BIASES_OF_A_KERNEL;
const MOST_DILATIONS: usize = 32;
const MOST_CHANNELS: usize = 9;
/// Their features take 40 kB each.
const MOST_EXAMPLES: usize = 8000;
const BATCH: usize = 64;
const DECAY: f32 = 0.01;

/// Each dilation, and how many biases a kernel has at it.
fn dilations(steps: usize) -> Vec<(usize, usize)> {
    let widest = (steps - 1) as f64 / (TAPS - 1) as f64;
    let at =
        |number: usize| (widest.powf(number as f64 / (MOST_DILATIONS - 1) as f64) + 1e-9) as usize;
    let all: Vec<usize> = (0..MOST_DILATIONS).map(at).collect();
    let share = |same: &[usize]| (same[0], same.len() * BIASES_OF_A_KERNEL / MOST_DILATIONS);
    let mut counted: Vec<_> = all.chunk_by(usize::eq).map(share).collect();
    let rest = BIASES_OF_A_KERNEL - counted.iter().map(|it| it.1).sum::<usize>();
    counted.iter_mut().take(rest).for_each(|it| it.1 += 1);
    counted
}

/// One kernel at one dilation.
struct Convolution {
    heavy_taps: [usize; 3],
    dilation: usize,
    biases: usize,
    /// Whether it counts the outputs that reach past an end of the series.
    is_padded: bool,
}

fn convolutions(steps: usize) -> Vec<Convolution> {
    let triples = (0..TAPS)
        .flat_map(|a| (a + 1..TAPS).flat_map(move |b| (b + 1..TAPS).map(move |c| [a, b, c])));
    let at_dilation = |(level, (dilation, biases)): (usize, (usize, usize))| {
        let kernels = (level..).zip(triples.clone());
        kernels.map(move |(turn, heavy_taps)| Convolution {
            heavy_taps,
            dilation,
            biases,
            is_padded: turn % 2 == 0,
        })
    };
    dilations(steps).into_iter().enumerate().flat_map(at_dilation).collect()
}

impl Convolution {
    /// Of the sum of `channels`, in which a negative number stands for none.
    #[inline(always)]
    fn apply(&self, case: &Case, channels: &[f32], padded: &mut Vec<f32>, output: &mut [f32]) {
        let (steps, reach) = (output.len(), TAPS / 2 * self.dilation);
        padded.clear();
        padded.resize(steps + 2 * reach, 0.0);
        let chosen = channels.iter().filter(|it| **it >= 0.0);
        for series in chosen.filter_map(|it| case.values.chunks_exact(steps).nth(*it as usize)) {
            padded[reach..].iter_mut().zip(series).for_each(|(sum, it)| *sum += it);
        }
        output.fill(0.0);
        for tap in 0..TAPS {
            let weight = if self.heavy_taps.contains(&tap) { 2.0 } else { -1.0 };
            output
                .iter_mut()
                .zip(&padded[tap * self.dilation..])
                .for_each(|(sum, it)| *sum += weight * it);
        }
    }
}

pub struct MiniRocket {
    steps: usize,
    convolutions: Vec<Convolution>,
    head: Dense,
}

impl MiniRocket {
    /// With parameters that are all zero.
    pub fn new(layout: Layout) -> (Self, Parameters) {
        let (convolutions, mut parameters) = (convolutions(layout.steps), Parameters::default());
        let head = Dense::new(&mut parameters, "head", [FEATURES, layout.classes], &mut random(0));
        parameters.values.fill(0.0);
        parameters.add("channels".into(), &[convolutions.len(), MOST_CHANNELS], || 0.0);
        parameters.add("biases".into(), &[FEATURES], || 0.0);
        (Self { steps: layout.steps, convolutions, head }, parameters)
    }

    pub fn train(lesson: &Lesson<'_>, seed: u64) -> Parameters {
        let ((rocket, mut parameters), mut random) = (Self::new(lesson.layout), random(seed));
        let mut examples = lesson.examples.clone();
        examples.shuffle(&mut random);
        examples.truncate(MOST_EXAMPLES);
        let (channels, biases) = rocket.draw(&examples, lesson.layout.channels, &mut random);
        let head_size = rocket.head.bias().end;
        parameters.values[head_size..].copy_from_slice(&[channels, biases].concat());

        let mut features: Vec<Vec<f32>> =
            examples.par_iter().map(|(it, _)| rocket.features(&parameters, it)).collect();
        let scales = standardise(&mut features);
        let (classes, (input, output, slope)) =
            (examples.iter().map(|it| it.1).collect(), Default::default());
        let values = &mut parameters.values[..head_size];
        let mut regression =
            Regression { head: &rocket.head, values, features, classes, input, output, slope };
        let schedule = Schedule {
            steps: (examples.len() * 8 / BATCH).max(200),
            batch: BATCH,
            rate: 2e-4,
            anneal: true,
        };
        fit(
            &mut regression,
            &Vec::from_iter(0..examples.len()),
            &[],
            schedule,
            hash::mix(seed, 1),
            &|| {},
        );

        // The head then takes features as they come.
        let (weights, bias) = values.split_at_mut(rocket.head.bias().start);
        for (row, [mean, deviation]) in weights.chunks_exact_mut(bias.len()).zip(scales) {
            for (weight, bias) in row.iter_mut().zip(&mut *bias) {
                *weight /= deviation;
                *bias -= *weight * mean;
            }
        }
        parameters
    }

    /// Each convolution's channels, and its biases, which are quantiles of its output for some example.
    fn draw(
        &self,
        examples: &[(&Case, usize)],
        channel_count: usize,
        random: &mut Random,
    ) -> (Vec<f32>, Vec<f32>) {
        let (mut channels, mut biases, mut output) =
            (Vec::new(), Vec::new(), vec![0.0; self.steps]);
        for convolution in &self.convolutions {
            let count =
                ((channel_count.min(MOST_CHANNELS) + 1) as f64).powf(random.random()) as usize;
            let mut chosen: Vec<f32> = (0..channel_count).map(|it| it as f32).collect();
            chosen.shuffle(random);
            chosen.truncate(count);
            chosen.resize(MOST_CHANNELS, -1.0);
            let (case, _) = examples[random.random_range(0..examples.len())];
            convolution.apply(case, &chosen, &mut Vec::new(), &mut output);
            output.sort_by(f32::total_cmp);
            for _ in 0..convolution.biases {
                // Multiples of the golden ratio spread evenly.
                let place = ((biases.len() + 1) as f64 * 0.618_033_988_75).fract()
                    * (self.steps - 1) as f64;
                let (below, above) = (output[place as usize], output[place as usize + 1]);
                biases.push(below + (above - below) * place.fract() as f32);
            }
            channels.extend(chosen);
        }
        (channels, biases)
    }

    fn features(&self, parameters: &Parameters, case: &Case) -> Vec<f32> {
        let (mut features, mut padded, mut output) =
            (Vec::with_capacity(FEATURES), Vec::new(), vec![0.0; self.steps]);
        let (channels, biases) = (parameters.named("channels"), parameters.named("biases"));
        wide!({
            for (convolution, channels) in
                self.convolutions.iter().zip(channels.chunks_exact(MOST_CHANNELS))
            {
                convolution.apply(case, channels, &mut padded, &mut output);
                let margin =
                    if convolution.is_padded { 0 } else { TAPS / 2 * convolution.dilation };
                let counted = &output[margin..self.steps - margin];
                for bias in &biases[features.len()..][..convolution.biases] {
                    let above: u32 = counted.iter().map(|it| u32::from(it > bias)).sum();
                    features.push(above as f32 / counted.len() as f32);
                }
            }
        });
        features
    }

    pub fn scores(&self, parameters: &Parameters, cases: &[&Case]) -> Vec<Vec<f64>> {
        let (mut input, mut output) = (Matrix::default(), Matrix::default());
        input.set_rows(cases.iter().map(|it| self.features(parameters, it)));
        self.head.forward(&parameters.values, &input, &mut output);
        rows(&output).collect()
    }
}

/// Gives each column's mean and deviation.
fn standardise(rows: &mut [Vec<f32>]) -> Vec<[f32; 2]> {
    let (count, mut scales) = (rows.len() as f32, vec![[0.0, 1e-4]; FEATURES]);
    for row in &*rows {
        scales.iter_mut().zip(row).for_each(|([mean, _], it)| *mean += it / count);
    }
    for row in &*rows {
        scales
            .iter_mut()
            .zip(row)
            .for_each(|([mean, variance], it)| *variance += (it - *mean).powi(2) / count);
    }
    scales.iter_mut().for_each(|it: &mut [f32; 2]| it[1] = it[1].sqrt());
    for row in rows {
        row.iter_mut()
            .zip(&scales)
            .for_each(|(it, [mean, deviation])| *it = (*it - mean) / deviation);
    }
    scales
}

struct Regression<'a> {
    head: &'a Dense,
    values: &'a mut [f32],
    features: Vec<Vec<f32>>,
    classes: Vec<usize>,
    input: Matrix,
    output: Matrix,
    slope: Matrix,
}

impl Learner for Regression<'_> {
    fn values(&mut self) -> &mut [f32] {
        self.values
    }

    fn add_gradient(&mut self, rows: &[usize], gradient: &mut [f32], _: &mut Random) {
        self.loss(rows);
        self.head.add_gradient(&self.input, &self.slope, gradient);
        gradient[self.head.weights()]
            .iter_mut()
            .zip(&*self.values)
            .for_each(|(slope, it)| *slope += DECAY * it);
    }

    fn loss(&mut self, rows: &[usize]) -> f64 {
        self.input.set_rows(rows.iter().map(|it| &self.features[*it]));
        self.head.forward(self.values, &self.input, &mut self.output);
        cross_entropy(&self.output, rows.iter().map(|it| self.classes[*it]), &mut self.slope)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_has_all_the_features_and_no_kernel_is_longer_than_the_series() {
        for steps in (9..300).chain([4096]) {
            let all = convolutions(steps);
            assert_eq!(all.iter().map(|it| it.biases).sum::<usize>(), FEATURES);
            assert!(all.iter().all(|it| it.dilation > 0 && (TAPS - 1) * it.dilation < steps));
        }
    }

    #[test]
    fn an_impulse_gives_the_kernel_back() {
        let mut case = Case { values: vec![0.0; 18], length: 9 };
        case.values[13] = 1.0;
        let (convolution, mut output) = (&convolutions(9)[1], [0.0; 9]);
        convolution.apply(&case, &[1.0, -1.0], &mut Vec::new(), &mut output);
        assert_eq!(output, [-1.0, -1.0, -1.0, -1.0, -1.0, 2.0, -1.0, 2.0, 2.0]);
    }
}
