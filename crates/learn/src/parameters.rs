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

    /// From flat tensors and their names.
    pub fn of<'a>(tensors: impl IntoIterator<Item = (&'a str, Vec<f32>)>) -> Self {
        let mut all = Self::default();
        for (name, values) in tensors {
            let range = all.add(name.into(), &[values.len()], || 0.0);
            all.values[range].copy_from_slice(&values);
        }
        all
    }

    /// Appends the tensors of `other`, each with `prefix` and a dot before its name.
    pub fn append(&mut self, prefix: &str, other: &Self) {
        for tensor in &other.tensors {
            let range = self.add(format!("{prefix}.{}", tensor.name), &tensor.shape, || 0.0);
            self.values[range].copy_from_slice(&other.values[tensor.range.clone()]);
        }
    }

    /// Several networks as one, each under its prefix.
    pub fn joined<'a>(parts: impl IntoIterator<Item = (impl AsRef<str>, &'a Self)>) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|(prefix, part)| all.append(prefix.as_ref(), part));
        all
    }

    /// The values of one tensor. Empty if no tensor has this name.
    pub fn named(&self, name: &str) -> &[f32] {
        let tensor = self.tensors.iter().find(|it| it.name == name);
        tensor.map_or(&[], |it| &self.values[it.range.clone()])
    }

    /// The tensors, in the order in which they were added.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }
}
