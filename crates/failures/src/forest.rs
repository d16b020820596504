//! A random forest on summary features.

use rand::RngExt;
use rayon::prelude::*;
use tailfit_core::hash;
use tailfit_learn::{Parameters, Random, random};

use crate::features::features;
use crate::preprocessing::{Case, Dataset, Layout};

const TREES: usize = 200;
const MAX_BOOTSTRAP: usize = 20_000;
/// Bounds the size of a tree, and so of the model file.
const MOST_LEAVES: usize = 800;
const MAX_DEPTH: usize = 60;
/// Added to every class's votes, so that no probability is zero.
const FLOOR: f64 = 0.002;
const LEAF: f32 = -1.0;
pub const TENSORS: [&str; 3] = ["roots", "nodes", "leaves"];

/// A split node is `[feature, threshold, offset to the right child]`, and its left child is the next node. A leaf is
/// `[LEAF, 0, index of its row of class shares]`.
#[derive(Default)]
struct Tree {
    nodes: Vec<[f32; 3]>,
    leaves: Vec<f32>,
}

struct TreeBuilder<'a> {
    /// By feature, then by example.
    columns: &'a [Vec<f32>],
    classes: &'a [usize],
    class_count: usize,
    smallest_leaf: usize,
    random: Random,
    tree: Tree,
}

/// Returns the tensors named in [`TENSORS`].
pub fn train(dataset: &Dataset<'_>, seed: u64) -> Parameters {
    let rows: Vec<Vec<f32>> =
        dataset.examples.par_iter().map(|(it, _)| features(it, dataset.layout.steps)).collect();
    let column = |at: usize| rows.iter().map(|it| it[at]).collect();
    let columns = &Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(column));
    let classes = &Vec::from_iter(dataset.examples.iter().map(|(_, class)| *class));
    let (count, class_count) = (rows.len().min(MAX_BOOTSTRAP), dataset.layout.classes);
    let grow = |number: usize| {
        let mut random = random(hash::mix(seed, number as u64));
        let mut drawn = Vec::from_iter((0..count).map(|_| random.random_range(0..rows.len())));
        let (smallest_leaf, tree) = (count.div_ceil(MOST_LEAVES), Tree::default());
        let mut builder =
            TreeBuilder { columns, classes, class_count, smallest_leaf, random, tree };
        builder.grow(&mut drawn, 0);
        builder.tree
    };
    let (mut roots, mut all) = (Vec::new(), Tree::default());
    for mut tree in (0..TREES).into_par_iter().map(grow).collect::<Vec<_>>() {
        let earlier = (all.leaves.len() / class_count) as f32;
        tree.nodes.iter_mut().filter(|it| it[0] == LEAF).for_each(|leaf| leaf[2] += earlier);
        roots.push(all.nodes.len() as f32);
        all.nodes.extend(tree.nodes);
        all.leaves.extend(tree.leaves);
    }
    Parameters::of(TENSORS.into_iter().zip([roots, all.nodes.into_flattened(), all.leaves]))
}

impl TreeBuilder<'_> {
    fn grow(&mut self, examples: &mut [usize], depth: usize) {
        let mut counts = vec![0.0; self.class_count];
        examples.iter().for_each(|it| counts[self.classes[*it]] += 1.0);
        let is_mixed = counts.iter().filter(|it| **it > 0.0).count() > 1;
        let split =
            (is_mixed && depth < MAX_DEPTH).then(|| self.best_split(examples, &counts)).flatten();
        let Some((feature, threshold)) = split else {
            self.tree.nodes.push([LEAF, 0.0, (self.tree.leaves.len() / self.class_count) as f32]);
            self.tree.leaves.extend(counts.iter().map(|it| *it as f32 / examples.len() as f32));
            return;
        };
        let (own, column) = (self.tree.nodes.len(), &self.columns[feature]);
        examples.sort_by_key(|it| column[*it] > threshold);
        let (left, right) =
            examples.split_at_mut(examples.partition_point(|it| column[*it] <= threshold));
        self.tree.nodes.push([feature as f32, threshold, 0.0]);
        self.grow(left, depth + 1);
        self.tree.nodes[own][2] = (self.tree.nodes.len() - own) as f32;
        self.grow(right, depth + 1);
    }

    /// The split with the least Gini impurity, among a few random features that are not constant in `examples`.
    fn best_split(&mut self, examples: &[usize], counts: &[f64]) -> Option<(usize, f32)> {
        let (mut untried, mut wanted) =
            (Vec::from_iter(0..self.columns.len()), self.columns.len().isqrt());
        let (mut best, mut sorted) = ((0.0, None), Vec::with_capacity(examples.len()));
        while wanted > 0 && !untried.is_empty() && examples.len() >= 2 * self.smallest_leaf {
            let feature = untried.swap_remove(self.random.random_range(0..untried.len()));
            sorted.clear();
            let column = &self.columns[feature];
            sorted.extend(examples.iter().map(|it| (column[*it], self.classes[*it] as u32)));
            sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            wanted -= usize::from(sorted[0].0 < sorted[sorted.len() - 1].0);
            let mut left = vec![0.0; counts.len()];
            // Each side's sum of squared counts.
            let mut squares = [0.0, counts.iter().map(|it| it * it).sum()];
            for (taken, pair) in (1..).zip(sorted.windows(2)) {
                let ((low, class), (high, _)) = ((pair[0].0, pair[0].1 as usize), pair[1]);
                squares[0] += 2.0 * left[class] + 1.0;
                squares[1] -= 2.0 * (counts[class] - left[class]) - 1.0;
                left[class] += 1.0;
                let rest = sorted.len() - taken;
                let purity = squares[0] / taken as f64 + squares[1] / rest as f64;
                if low < high && taken.min(rest) >= self.smallest_leaf && purity > best.0 {
                    let middle = Some(low.midpoint(high)).filter(|it| *it < high);
                    best = (purity, Some((feature, middle.unwrap_or(low))));
                }
            }
        }
        best.1
    }
}

/// The logarithm of each class's share of the votes.
pub fn scores(parameters: &Parameters, layout: Layout, case: &Case) -> Vec<f64> {
    let [roots, nodes, leaves] = TENSORS.map(|it| parameters.named(it));
    let (nodes, features) = (nodes.as_chunks::<3>().0, features(case, layout.steps));
    let shares = |root: &f32| {
        let mut at = *root as usize;
        loop {
            let [feature, threshold, link] = *nodes.get(at)?;
            if feature == LEAF {
                return leaves.chunks_exact(layout.classes).nth(link as usize);
            }
            let is_left = *features.get(feature as usize)? <= threshold;
            at = at.checked_add(if is_left { 1 } else { (link as usize).max(1) })?;
        }
    };
    let mut votes = vec![FLOOR; layout.classes];
    for shares in roots.iter().filter_map(shares) {
        for (sum, share) in votes.iter_mut().zip(shares) {
            *sum += f64::from(*share) / roots.len() as f64;
        }
    }
    votes.into_iter().map(f64::ln).collect()
}
