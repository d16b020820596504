//! Recognises the windows that a model was trained on, from a sample of their hashes.

use serde::{Deserialize, Serialize};
use tailfit_core::{Window, hash};

/// Bounds what the sample adds to a model's file.
const MOST_HASHES: usize = 2000;

/// The smallest hashes of the training windows, in order. A file from before they were kept has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fingerprint(Vec<u32>);

/// It does not depend on the order of the channels.
fn hash_of(window: &Window) -> u32 {
    let of_series = |series: &Vec<f32>| {
        let known = series.iter().filter(|it| !it.is_nan());
        known.fold(0, |key, it| hash::mix(key, it.to_bits().into()))
    };
    let content = window.series.iter().map(of_series).fold(0, u64::wrapping_add);
    (hash::derive(content, &window.id) >> 32) as u32
}

impl Fingerprint {
    pub fn of(windows: &[Window]) -> Self {
        let mut hashes = Vec::from_iter(windows.iter().map(hash_of));
        hashes.sort_unstable();
        hashes.truncate(MOST_HASHES);
        Self(hashes)
    }

    /// About what share of `windows` were trained on.
    pub fn share_of(&self, windows: &[Window]) -> f64 {
        let largest = self.0.get(MOST_HASHES - 1).copied().unwrap_or(u32::MAX);
        let sampled = Vec::from_iter(windows.iter().map(hash_of).filter(|it| *it <= largest));
        let known = sampled.iter().filter(|it| self.0.binary_search(it).is_ok()).count();
        known as f64 / sampled.len().max(1) as f64
    }
}
