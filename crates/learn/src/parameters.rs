//! A network's weights as one flat vector, with a name for each stretch of it.

use std::ops::Range;

/// A named stretch of [`Parameters`].
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// Its name in a model file.
    pub name: String,
    /// Its dimensions.
    pub shape: Vec<usize>,
    /// Where it lies in the values, and so in a gradient.
    pub range: Range<usize>,
}

/// Every weight of a network.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameters {
    /// The weights.
    pub values: Vec<f32>,
    tensors: Vec<Tensor>,
}

impl Parameters {
    /// Appends a tensor whose values come from `initial`.
    pub fn add(
        &mut self,
        name: String,
        shape: &[usize],
        initial: impl FnMut() -> f32,
    ) -> Range<usize> {
        let start = self.values.len();
        self.values.extend(std::iter::repeat_with(initial).take(shape.iter().product()));
        let range = start..self.values.len();
        self.tensors.push(Tensor { name, shape: shape.into(), range: range.clone() });
        range
    }

    /// The tensors, in the order in which they were added.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }
}
