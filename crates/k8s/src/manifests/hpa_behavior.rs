//! An HPA's `behavior`, with Kubernetes' defaults for what it leaves out.

use k8s_openapi::api::autoscaling::v2::{
    HPAScalingPolicy, HPAScalingRules, HorizontalPodAutoscalerBehavior,
};
use tailfit_core::{HpaBehavior, Millis, ScalingPolicy, ScalingRules, ScalingStep, SelectPolicy};

use crate::quantity::amount;

/// A larger tolerance would make no difference, since the HPA then never acts.
const MOST_TOLERANCE: f64 = 10.0;

pub fn read(written: &HorizontalPodAutoscalerBehavior) -> Result<HpaBehavior, String> {
    let HpaBehavior { up, down } = HpaBehavior::default();
    let read = |name: &str, written: &Option<HPAScalingRules>, default| match written {
        Some(it) => rules(it, default).map_err(|cause| format!("behavior.{name} {cause}")),
        None => Ok(default),
    };
    Ok(HpaBehavior {
        up: read("scaleUp", &written.scale_up, up)?,
        down: read("scaleDown", &written.scale_down, down)?,
    })
}

fn rules(written: &HPAScalingRules, default: ScalingRules) -> Result<ScalingRules, String> {
    let policies: Vec<_> =
        written.policies.iter().flatten().map(policy).collect::<Result<_, _>>()?;
    Ok(ScalingRules {
        stabilization_window: (written.stabilization_window_seconds)
            .map_or(default.stabilization_window, |it| Millis::from_seconds(it.into())),
        tolerance: (written.tolerance.as_ref().and_then(amount))
            .map_or(default.tolerance, |it| it.min(MOST_TOLERANCE)),
        policies: if policies.is_empty() { default.policies } else { policies },
        select: match written.select_policy.as_deref() {
            None | Some("Max") => SelectPolicy::Max,
            Some("Min") => SelectPolicy::Min,
            Some("Disabled") => SelectPolicy::Disabled,
            Some(other) => {
                return Err(format!("has the selectPolicy {other:?}, not Max, Min or Disabled"));
            }
        },
    })
}

fn policy(written: &HPAScalingPolicy) -> Result<ScalingPolicy, String> {
    if written.value <= 0 || written.period_seconds <= 0 {
        return Err("has a policy whose value or periodSeconds is not above 0".into());
    }
    let step = match written.type_.as_str() {
        "Pods" => ScalingStep::Pods(written.value.unsigned_abs()),
        "Percent" => ScalingStep::Percent(written.value.unsigned_abs()),
        other => return Err(format!("has a policy of the type {other:?}, not Pods or Percent")),
    };
    Ok(ScalingPolicy { step, period: Millis::from_seconds(written.period_seconds.into()) })
}
