//! Trained networks, and their file.

use serde::{Deserialize, Serialize};
use tailfit_core::hash;
use tailfit_learn::Parameters;
use tailfit_learn::file::{self, FileError, Format, Opened};

use super::Method;
use super::advice::Departure;
use super::step_action::Move;
use crate::Pool;
use crate::ppo::ActorCritic;

const FORMAT: Format = Format { kind: "policy for functions", version: 1 };
/// `docs/function-benchmarks.md` has the command that makes it.
const SHIPPED: &[u8] = include_bytes!("shipped.safetensors");
/// A brain takes more of a file than this, which bounds what a damaged one can ask for.
const LEAST_BRAIN_BYTES: usize = 30_000;

/// One shared brain, or one for each function.
#[derive(Clone)]
pub struct Policy {
    /// How its agents observe and act.
    pub method: Method,
    /// The function of each brain. The shared one has no name.
    pub(super) seats: Vec<String>,
    pub(super) brains: Vec<ActorCritic>,
    /// The decisions that it has learned from, of all agents together.
    pub steps: u64,
}

#[derive(Serialize, Deserialize)]
struct Description {
    method: Method,
    functions: Vec<String>,
    steps: u64,
}

fn new_actor_critic(method: Method, seed: u64) -> ActorCritic {
    match method {
        Method::Ppo => ActorCritic::new(7, Move::ALL.len(), seed),
        Method::MaPpo => ActorCritic::new(11, Move::ALL.len(), seed),
        Method::Shared => ActorCritic::new(34, Departure::COUNT, seed),
    }
}

impl Policy {
    /// The shared policy that comes with tailfit.
    pub fn shipped() -> Result<Self, FileError> {
        Self::from_bytes(SHIPPED)
    }

    pub(super) fn untrained(method: Method, pool: &Pool, seed: u64) -> Self {
        Self { method, seats: Vec::new(), brains: Vec::new(), steps: 0 }.seated(pool, seed)
    }

    /// With a brain for each function of `pool`, in its order.
    pub(super) fn seated(self, pool: &Pool, seed: u64) -> Self {
        let seats: Vec<String> = match self.method {
            Method::Shared => vec![String::new()],
            _ => pool.functions.iter().map(|it| it.name.clone()).collect(),
        };
        let brain =
            |(index, name): (u64, &String)| match self.seats.iter().position(|it| it == name) {
                Some(seat) => self.brains[seat].clone(),
                None => {
                    new_actor_critic(self.method, hash::mix(hash::derive(seed, "brain"), index))
                }
            };
        Self { brains: (0..).zip(&seats).map(brain).collect(), seats, ..self }
    }

    /// Whether it has an agent for this function.
    pub fn serves(&self, function: &str) -> bool {
        self.method == Method::Shared || self.seats.iter().any(|it| it == function)
    }

    /// Each network, with the number of its brain.
    fn networks(&mut self) -> Vec<(String, &mut Parameters)> {
        let brains = self.brains.iter_mut().enumerate();
        brains.flat_map(|(number, it)| it.parameters().map(|it| (number.to_string(), it))).collect()
    }

    /// Its file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, FileError> {
        let description =
            Description { method: self.method, functions: self.seats.clone(), steps: self.steps };
        let all =
            Parameters::joined(self.clone().networks().iter().map(|(prefix, it)| (prefix, &**it)));
        file::write(FORMAT, &description, &all)
    }

    /// From a file of any version so far.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let opened = Opened::new(bytes, FORMAT)?;
        let Description { method, functions: seats, steps } = opened.description()?;
        let most = if method == Method::Shared { 1 } else { bytes.len() / LEAST_BRAIN_BYTES };
        if !(1..=most).contains(&seats.len()) {
            return Err(FileError::Damaged("its agents do not match its weights".into()));
        }
        let mut policy =
            Self { method, brains: vec![new_actor_critic(method, 0); seats.len()], seats, steps };
        opened.load_joined(policy.networks())?;
        Ok(policy)
    }
}
