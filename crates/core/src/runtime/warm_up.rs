//! What a new pod costs until it is warm.

use serde::{Deserialize, Serialize};

use crate::Millis;

/// A pod is warm once its calls cost at most this share more than they will.
const NEGLIGIBLE_EXTRA: f64 = 0.05;

/// The extra CPU of a new pod's calls, as for compilation and cold caches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WarmUp {
    /// The share more CPU that a call takes when the pod has just become ready.
    pub extra: f64,
    /// The time in which that share halves.
    pub half_life: Millis,
}

impl WarmUp {
    /// What the CPU of a call is multiplied by, this long after the pod became ready.
    pub fn cost_at(&self, age: Millis) -> f64 {
        1.0 + self.extra * 0.5_f64.powf(age / self.half_life)
    }

    /// How long after it became ready a pod is warm.
    pub fn length(&self) -> Millis {
        self.half_life * (self.extra / NEGLIGIBLE_EXTRA).log2().max(0.0)
    }
}
