//! The three learning methods, and the settings that they share.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use tailfit_core::Millis;

pub(super) const PERIOD: Millis = Millis::from_seconds(5.0);

/// How agents observe, act and are rewarded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    /// Each agent has its own network, observation and reward.
    #[serde(rename = "ppo")]
    Ppo,
    /// MA-PPO as published: each agent also sees four means over the other agents, and all get the mean reward.
    #[serde(rename = "ma-ppo-paper")]
    MaPpo,
    /// tailfit's method: one network for all agents, which adjusts a queueing formula's advice.
    #[serde(rename = "ma-ppo")]
    Shared,
}

impl Method {
    /// As the command line names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ppo => "ppo",
            Self::MaPpo => "ma-ppo-paper",
            Self::Shared => "ma-ppo",
        }
    }

    /// The rounds in which the agents of this many functions make about six million decisions.
    pub fn usual_rounds(self, functions: usize) -> usize {
        if self == Self::Shared { 300 } else { (3000 / functions.max(1)).clamp(100, 600) }
    }
}

/// The share of one function's requests that the shared policy lets miss in order to save a core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thrift(pub f64);

impl Thrift {
    /// At this value, a spare container of 125m must prevent misses for 0.5% of the requests.
    pub const USUAL: Self = Self(0.04);
    /// The values that the policy is trained on.
    pub const RANGE: RangeInclusive<f64> = 0.002..=0.8;
}
