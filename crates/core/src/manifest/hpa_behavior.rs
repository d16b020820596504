//! An HPA's `behavior`: how soon and how far it follows its metrics.

use crate::Millis;

/// The rules for each direction. The default is what Kubernetes fills into an empty `behavior`.
#[derive(Clone, Debug, PartialEq)]
pub struct HpaBehavior {
    /// For adding pods.
    pub up: ScalingRules,
    /// For removing pods.
    pub down: ScalingRules,
}

/// `scaleUp` or `scaleDown`.
#[derive(Clone, Debug, PartialEq)]
pub struct ScalingRules {
    /// It goes no further than every recommendation of this much of the past allows.
    pub stabilization_window: Millis,
    /// It acts only when use differs from the target by this share of the target.
    pub tolerance: f64,
    /// Limits on the rate of change. There is at least one.
    pub policies: Vec<ScalingPolicy>,
    /// Which of them applies.
    pub select: SelectPolicy,
}

/// The most that the replicas may change in a period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScalingPolicy {
    /// The change.
    pub step: ScalingStep,
    /// The period.
    pub period: Millis,
}

/// A change of replicas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalingStep {
    /// This many pods.
    Pods(u32),
    /// This percentage of the pods at the start of the period.
    Percent(u32),
}

/// Which of several [`ScalingPolicy`]s applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SelectPolicy {
    /// The one that allows the largest change.
    Max,
    /// The one that allows the smallest change.
    Min,
    /// No change is allowed in this direction.
    Disabled,
}

impl HpaBehavior {
    /// Kubernetes' default tolerance.
    pub const TOLERANCE: f64 = 0.1;
    /// Kubernetes' default window for scaling down, which an HPA with no `behavior` also has.
    pub const DOWN_WINDOW: Millis = Millis::from_seconds(300.0);
}

impl Default for HpaBehavior {
    fn default() -> Self {
        let rules = |stabilization_window, steps: &[ScalingStep]| {
            let policy = |&step| ScalingPolicy { step, period: Millis::from_seconds(15.0) };
            ScalingRules {
                stabilization_window,
                tolerance: Self::TOLERANCE,
                policies: steps.iter().map(policy).collect(),
                select: SelectPolicy::Max,
            }
        };
        Self {
            up: rules(Millis::ZERO, &[ScalingStep::Pods(4), ScalingStep::Percent(100)]),
            down: rules(Self::DOWN_WINDOW, &[ScalingStep::Percent(100)]),
        }
    }
}
