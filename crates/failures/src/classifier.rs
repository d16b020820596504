//! One trained classifier, of any method.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tailfit_core::hash;
use tailfit_learn::Parameters;

use crate::eegnet::{Activation, Architecture};
use crate::minirocket::MiniRocket;
use crate::preprocessing::{Case, Dataset, Layout};
use crate::{forest, warping};

/// The number of cases that one thread scores at a time.
const CHUNK: usize = 512;

/// A kind of classifier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// A random forest on summary features.
    Forest,
    /// Fixed convolutions under a linear classifier.
    Minirocket,
    /// The paper's network.
    EegnetSe,
    /// The same without squeeze and excitation.
    Eegnet,
}

impl Method {
    /// As the command line names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Forest => "forest",
            Self::Minirocket => "minirocket",
            Self::EegnetSe => "eegnet-se",
            Self::Eegnet => "eegnet",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Classifier {
    pub method: Method,
    pub activation: Activation,
    /// What its scores are multiplied by, so that its probabilities are calibrated.
    #[serde(rename = "sharpness")]
    pub logit_scale: f64,
    #[serde(skip)]
    pub parameters: Parameters,
}

impl Classifier {
    /// Only the networks use `activation` and `augments`.
    pub fn train(
        method: Method,
        activation: Activation,
        augments: bool,
        dataset: &Dataset<'_>,
        seed: u64,
    ) -> Self {
        let classifier =
            Self { method, activation, logit_scale: 1.0, parameters: Parameters::default() };
        let parameters = match method {
            Method::Forest => forest::train(dataset, seed),
            Method::Minirocket => MiniRocket::train(dataset, seed),
            Method::EegnetSe | Method::Eegnet => {
                let new = if augments {
                    warping::warped(dataset, hash::derive(seed, "warping"))
                } else {
                    Vec::new()
                };
                let more =
                    new.iter().zip(&dataset.examples).map(|(case, (_, class))| (case, *class));
                let examples = dataset.examples.iter().copied().chain(more).collect();
                classifier
                    .architecture(dataset.layout)
                    .train(&Dataset { layout: dataset.layout, examples }, seed)
            }
        };
        Self { parameters, ..classifier }
    }

    fn architecture(&self, layout: Layout) -> Architecture {
        let has_excitation = self.method == Method::EegnetSe;
        Architecture { layout, has_excitation, activation: self.activation }
    }

    /// Empty tensors to load a file into. `stored` gives the size of each tensor whose size does not follow from the
    /// layout.
    pub fn blank<E>(
        &self,
        layout: Layout,
        stored: impl Fn(&str) -> Result<usize, E>,
    ) -> Result<Parameters, E> {
        Ok(match self.method {
            Method::Forest => {
                let zeros =
                    forest::TENSORS.into_iter().map(|name| Ok((name, vec![0.0; stored(name)?])));
                Parameters::of(zeros.collect::<Result<Vec<_>, E>>()?)
            }
            Method::Minirocket => MiniRocket::new(layout).1,
            Method::EegnetSe | Method::Eegnet => self.architecture(layout).parameters(),
        })
    }

    /// For each case, a logit for each class.
    pub fn scores(&self, layout: Layout, cases: &[&Case]) -> Vec<Vec<f64>> {
        let score_chunk = |cases: &[&Case]| match self.method {
            Method::Forest => {
                cases.iter().map(|it| forest::scores(&self.parameters, layout, it)).collect()
            }
            Method::Minirocket => MiniRocket::new(layout).0.scores(&self.parameters, cases),
            Method::EegnetSe | Method::Eegnet => {
                self.architecture(layout).scores(&self.parameters, cases)
            }
        };
        cases.par_chunks(CHUNK).flat_map_iter(score_chunk).collect()
    }
}
