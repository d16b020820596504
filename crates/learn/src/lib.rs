//! A few layers, an optimiser, a training loop and model files.
//!
//! tailfit's networks are so small that a tensor framework's overhead would be most of their
//! cost, so each layer has a hand-written backward pass, tested against finite differences.
//!
//! This crate is internal to the `tailfit` binary and promises no stable API.

mod adam;
mod dense;
pub mod file;
mod matrix;
mod mlp;
mod parameters;
mod training;

pub use adam::Adam;
pub use dense::Dense;
pub use matrix::Matrix;
pub use mlp::{Activation, Mlp};
pub use parameters::{Parameters, Tensor};
pub use training::{Learner, Schedule, fit};

#[doc(hidden)]
pub use pulp::Arch;

/// Runs code with the widest vector instructions that this processor has. The result does not
/// depend on them. Only code that is inlined into the macro gets faster.
#[macro_export]
macro_rules! wide {
    ($code:expr) => {
        $crate::Arch::new().dispatch(
            #[inline(always)]
            || $code,
        )
    };
}

/// The random number generator of all training. Unlike `StdRng`, its output is the same in every
/// version.
pub type Random = rand_chacha::ChaCha8Rng;

/// A generator with the given seed.
pub fn random(seed: u64) -> Random {
    rand::SeedableRng::seed_from_u64(seed)
}
