//! A model's file.

use tailfit_core::OUT_OF_MEMORY;
use tailfit_learn::Parameters;
use tailfit_learn::file::{self, FileError, Format, Opened};

use crate::Model;
use crate::exhaustion::Forecast;
use crate::preprocessing::{FEWEST_STEPS, MOST_STEPS};
use crate::training::MOST_CLASSES;

const FORMAT: Format = Format { kind: "failure model", version: 1 };
/// A model has at most one classifier for each method.
const MAX_CLASSIFIERS: usize = 4;

impl Model {
    /// The model that comes with tailfit. Its classifier knows only short jobs, so it warns by the forecaster alone.
    pub fn shipped() -> Result<Self, FileError> {
        let model = Self::from_bytes(include_bytes!("shipped.safetensors"))?;
        let thresholds = [(OUT_OF_MEMORY.into(), Forecast::THRESHOLD)].into();
        Ok(Self { is_forecast: true, thresholds, ..model })
    }

    /// The content of a model file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, FileError> {
        let classifiers = self.classifiers.iter().map(|it| (it.method.name(), &it.parameters));
        file::write(FORMAT, self, &Parameters::joined(classifiers))
    }

    /// Reads a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let opened = Opened::new(bytes, FORMAT)?;
        let mut model: Self = opened.description()?;
        let layout = model.layout();
        // The checksum is not verified yet, and these sizes decide how much memory is allocated.
        let has_shape = (FEWEST_STEPS..=MOST_STEPS).contains(&layout.steps)
            && layout.channels > 0
            && (2..=MOST_CLASSES).contains(&layout.classes)
            && (1..=MAX_CLASSIFIERS).contains(&model.classifiers.len());
        if !has_shape || layout.channels != model.preprocessor.scales.len() {
            return Err(FileError::Damaged("its sizes disagree".into()));
        }
        for classifier in &mut model.classifiers {
            classifier.parameters = classifier.blank(layout, &opened)?;
        }
        let classifiers =
            model.classifiers.iter_mut().map(|it| (it.method.name().into(), &mut it.parameters));
        opened.load_joined(classifiers.collect())?;
        Ok(model)
    }
}
