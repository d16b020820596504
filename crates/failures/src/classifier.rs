//! One trained classifier, of any method.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tailfit_core::hash;
use tailfit_learn::Parameters;
use tailfit_learn::file::{FileError, Opened};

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
        let layout = dataset.layout;
        let untrained =
            Self { method, activation, logit_scale: 1.0, parameters: Parameters::default() };
        let parameters = match method {
            Method::Forest => forest::train(dataset, seed),
            Method::Minirocket => MiniRocket::train(dataset, seed),
            Method::EegnetSe | Method::Eegnet => {
                let new = augments.then(|| warping::warped(dataset, hash::derive(seed, "warping")));
                let more = new.iter().flatten().zip(dataset.examples.iter().map(|it| it.1));
                let examples = dataset.examples.iter().copied().chain(more).collect();
                untrained.architecture(layout).train(&Dataset { layout, examples }, seed)
            }
        };
        Self { parameters, ..untrained }
    }

    fn architecture(&self, layout: Layout) -> Architecture {
        let has_excitation = self.method == Method::EegnetSe;
        Architecture { layout, has_excitation, activation: self.activation }
    }

    /// Empty tensors to load a file into. The file gives the size of each tensor whose size does not follow from the
    /// layout.
    pub fn blank(&self, layout: Layout, file: &Opened<'_>) -> Result<Parameters, FileError> {
        Ok(match self.method {
            Method::Forest => {
                let size = |name| file.size_of(&format!("{}.{name}", self.method.name()));
                let zeros = forest::TENSORS.into_iter().map(|it| Ok((it, vec![0.0; size(it)?])));
                Parameters::of(zeros.collect::<Result<Vec<_>, FileError>>()?)
            }
            Method::Minirocket => MiniRocket::new(layout).1,
            Method::EegnetSe | Method::Eegnet => self.architecture(layout).parameters(),
        })
    }

    /// For each case, a logit for each class.
    pub fn scores(&self, layout: Layout, cases: &[&Case]) -> Vec<Vec<f64>> {
        let weights = &self.parameters;
        let score_chunk = |cases: &[&Case]| match self.method {
            Method::Forest => cases.iter().map(|it| forest::scores(weights, layout, it)).collect(),
            Method::Minirocket => MiniRocket::new(layout).0.scores(weights, cases),
            Method::EegnetSe | Method::Eegnet => self.architecture(layout).scores(weights, cases),
        };
        cases.par_chunks(CHUNK).flat_map_iter(score_chunk).collect()
    }
}
