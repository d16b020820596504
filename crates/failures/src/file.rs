//! A model's file.

use tailfit_learn::Parameters;
use tailfit_learn::file::{self, FileError, Format, Opened};

use crate::Model;
use crate::frame::{FEWEST_STEPS, MOST_STEPS};

const FORMAT: Format = Format { kind: "failure model", version: 1 };

impl Model {
    /// The one that comes with tailfit.
    pub fn shipped() -> Result<Self, FileError> {
        Self::from_bytes(include_bytes!("shipped.safetensors"))
    }

    fn all_parameters(&self) -> Parameters {
        let mut all = Parameters::default();
        self.members.iter().for_each(|it| all.append(it.method.name(), &it.parameters));
        all
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, FileError> {
        file::write(FORMAT, self, &self.all_parameters())
    }

    /// Reads such a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let opened = Opened::new(bytes, FORMAT)?;
        let mut model: Self = opened.description()?;
        let layout = model.layout();
        let has_shape = (FEWEST_STEPS..=MOST_STEPS).contains(&layout.steps)
            && layout.channels == model.frame.scales.len();
        if !has_shape || layout.channels == 0 || layout.classes < 2 || model.members.is_empty() {
            return Err(FileError::Damaged("its sizes disagree".into()));
        }
        for member in &mut model.members {
            member.parameters = member.blank(layout, |name| {
                opened.size_of(&format!("{}.{name}", member.method.name()))
            })?;
        }
        let mut all = model.all_parameters();
        opened.load_into(&mut all)?;
        let slots = model.members.iter_mut().flat_map(|it| &mut it.parameters.values);
        slots.zip(all.values).for_each(|(slot, value)| *slot = value);
        Ok(model)
    }
}
