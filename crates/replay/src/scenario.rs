//! The values of `--scenario`. `environment.rs` implements them.

use std::fmt;
use std::str::FromStr;

/// An event or a fault that the controllers are not told about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scenario {
    /// Load doubles in one step.
    Surge,
    /// The costliest API takes a larger share of the load.
    ApiMix,
    /// A release costs more CPU.
    Release,
    /// Every pod is replaced at the peak.
    Rollout,
    /// Pods must share their cores.
    NoisyNeighbour,
    /// A service waits longer, whatever its CPU.
    SlowDependency,
    /// A pod dies.
    LostPod,
    /// Only the pods' use of CPU is known for a while.
    MetricsGap,
    /// Most of the load vanishes, and comes back.
    Outage,
    /// Callers keep their connections.
    Sticky,
    /// New pods wait for a node, and pods cannot grow in place.
    NodeWait,
    /// An old pod fails its readiness probe for a while.
    UnreadyPod,
    /// Calls cost more for a minute, again and again.
    CostSwings,
}

impl Scenario {
    /// Every scenario, with its name on the command line.
    pub const ALL: [(Self, &str); 13] = [
        (Self::Surge, "surge"),
        (Self::ApiMix, "api-mix"),
        (Self::Release, "release"),
        (Self::Rollout, "rollout"),
        (Self::NoisyNeighbour, "noisy-neighbour"),
        (Self::SlowDependency, "slow-dependency"),
        (Self::LostPod, "lost-pod"),
        (Self::MetricsGap, "metrics-gap"),
        (Self::Outage, "outage"),
        (Self::Sticky, "sticky"),
        (Self::NodeWait, "node-wait"),
        (Self::UnreadyPod, "unready-pod"),
        (Self::CostSwings, "cost-swings"),
    ];
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::ALL.iter().find(|it| it.0 == *self).map_or("", |it| it.1))
    }
}

impl FromStr for Scenario {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.replace("neighbor", "neighbour");
        let found = Self::ALL.iter().find(|it| it.1 == name).map(|it| it.0);
        found.ok_or(format!("the scenarios are {}", Self::ALL.map(|it| it.1).join(", ")))
    }
}
