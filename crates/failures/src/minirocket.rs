//! MiniRocket (Dempster, Schmidt and Webb, KDD 2021): how often each of many fixed convolutions
//! passes a bias, under a ridge classifier.

use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use tailfit_learn::{Dense, Matrix, Parameters, Random, random, wide};

use crate::preprocessing::{Case, Dataset, Layout};
use crate::ridge;
use crate::softmax::rows;

const TAPS: usize = 9;
/// The ways to choose the three taps that weigh 2. The others weigh −1.
const KERNELS: usize = 84;
const BIASES_OF_A_KERNEL: usize = 119;
const FEATURES: usize = KERNELS * BIASES_OF_A_KERNEL;
const MOST_DILATIONS: usize = 32;
const MOST_CHANNELS: usize = 9;
/// Bounds memory, since the features of one example take 40 kB.
const MOST_EXAMPLES: usize = 8000;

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
        (level..).zip(triples.clone()).map(move |(turn, heavy_taps)| Convolution {
            heavy_taps,
            dilation,
            biases,
            is_padded: turn % 2 == 0,
        })
    };
    dilations(steps).into_iter().enumerate().flat_map(at_dilation).collect()
}

impl Convolution {
    /// Convolves the sum of `channels`. A negative entry in `channels` is unused.
    #[inline(always)]
    fn apply(&self, case: &Case, channels: &[f32], padded: &mut Vec<f32>, output: &mut [f32]) {
        let (steps, reach) = (output.len(), TAPS / 2 * self.dilation);
        // Pad a short window with zeros. The step from zero reveals its level, which zero-sum kernels cannot otherwise
        // see.
        let unknown = steps - case.length;
        padded.clear();
        padded.resize(steps + 2 * reach, 0.0);
        let chosen = channels.iter().filter(|it| **it >= 0.0);
        for series in chosen.filter_map(|it| case.values.chunks_exact(steps).nth(*it as usize)) {
            let sums = padded[reach + unknown..].iter_mut();
            sums.zip(&series[unknown..]).for_each(|(sum, it)| *sum += it);
        }
        output.fill(0.0);
        for tap in 0..TAPS {
            let weight = if self.heavy_taps.contains(&tap) { 2.0 } else { -1.0 };
            let shifted = &padded[tap * self.dilation..];
            output.iter_mut().zip(shifted).for_each(|(sum, it)| *sum += weight * it);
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

    pub fn train(dataset: &Dataset<'_>, seed: u64) -> Parameters {
        let ((rocket, mut parameters), mut random) = (Self::new(dataset.layout), random(seed));
        let mut examples = dataset.examples.clone();
        examples.shuffle(&mut random);
        examples.truncate(MOST_EXAMPLES);
        let (channels, biases) = rocket.draw(&examples, dataset.layout.channels, &mut random);
        let head_size = rocket.head.bias().end;
        parameters.values[head_size..].copy_from_slice(&[channels, biases].concat());

        let mut features = Matrix::zeros(examples.len(), FEATURES);
        let rows = features.values_mut().par_chunks_exact_mut(FEATURES).zip(&examples);
        rows.for_each(|(row, (case, _))| row.copy_from_slice(&rocket.features(&parameters, case)));
        let classes: Vec<usize> = examples.iter().map(|it| it.1).collect();
        ridge::fit(&rocket.head, features, &classes, &mut parameters.values[..head_size]);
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
        let channels = parameters.named("channels").chunks_exact(MOST_CHANNELS);
        let biases = parameters.named("biases");
        wide!({
            for (convolution, channels) in self.convolutions.iter().zip(channels) {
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
