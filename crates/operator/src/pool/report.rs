//! The status, the conditions and the metrics of a pool.

use tailfit_core::control::Reason;
use tailfit_core::prose::listed;
use tailfit_core::{Cores, Millis};
use tailfit_functions::Setting;

use super::spec::ValidPool;
use super::target::Target;
use crate::crd::{Condition, FunctionStatus, PoolMode, PoolStatus};
use crate::metrics::{self, Sample};
use crate::status::ResourceStatus;
use crate::workers::Reading;

const OTHERS_GO_ON: &str = "The other functions are not affected.";

pub(super) fn conditions(
    spec: &ValidPool,
    targets: &[Target],
    reading: Option<&Reading>,
    is_paused: bool,
) -> Vec<Condition> {
    let names = |is_meant: fn(&Target) -> bool| {
        listed(targets.iter().filter(|it| is_meant(it)).map(|it| &it.function.name))
    };
    let absent = spec
        .deployments
        .iter()
        .filter(|it| targets.iter().all(|target| target.workload.name() != **it));
    let ready = match listed(absent.map(|it| &it.name)).as_str() {
        "" => (Some(true), "Valid", "The spec is valid, and its Deployments can be read.".into()),
        absent => (
            Some(false),
            "NoDeployment",
            format!("There is no Deployment {absent}. {OTHERS_GO_ON}"),
        ),
    };
    let fresh = match (reading.map(|it| &it.requests), names(Target::lacks_metrics).as_str()) {
        (None, _) => (None, "Starting", "Waiting for the first metrics.".into()),
        (Some(Err(cause)), _) => (Some(false), "NoMetrics", cause.clone()),
        (_, "") => (Some(true), "Fresh", "Every function has metrics.".into()),
        (_, stale) => (
            Some(false),
            "NoMetrics",
            format!("There are no fresh metrics for {stale}. {OTHERS_GO_ON}"),
        ),
    };
    let acting = match (
        names(|it| it.room_limit.is_some()).as_str(),
        names(|it| it.hold.is_some()).as_str(),
    ) {
        _ if spec.mode == PoolMode::Recommend => {
            (None, "Recommending", "The mode is Recommend, so nothing is changed.".into())
        }
        _ if is_paused => (Some(false), "Paused", "The pool is paused.".into()),
        ("", "") => (Some(true), "Acting", "Every function gets what is recommended.".into()),
        ("", held) => (
            Some(false),
            "Held",
            format!("The pool cannot change {held}; status.functions says why. {OTHERS_GO_ON}"),
        ),
        (full, _) => (
            Some(false),
            "NoRoom",
            format!("The cluster has no room for more pods of {full}. {OTHERS_GO_ON}"),
        ),
    };
    let all = [("Ready", ready), ("MetricsFresh", fresh), ("Acting", acting)];
    all.map(|(name, (status, reason, message))| Condition::new(name, status, reason, message))
        .into()
}

/// `wanted` is what the function would get in a larger pool, and `obstacle` what stopped a change.
pub(super) fn function_status(
    target: &Target,
    [allowed, wanted]: [Setting; 2],
    obstacle: Option<Reason>,
) -> FunctionStatus {
    let is_short = allowed.containers < wanted.containers.min(target.function.containers[1]);
    let short =
        is_short.then(|| format!("It needs {} pods, and the pool has no room.", wanted.containers));
    let kept = target
        .shrink_hold
        .as_ref()
        .map(|it| format!("{} So its recommendation is not cut.", it.sentence));
    let sentences = [Some(target.summary()), kept, short];
    let obstacle = obstacle.map(|it| it.sentence.into());
    FunctionStatus {
        name: target.function.name.clone(),
        replicas: target.workload.replicas,
        pod_cpu: target.present().cpu.to_string(),
        recommended_replicas: allowed.containers,
        recommended_pod_cpu: allowed.cpu.to_string(),
        message: Vec::from_iter(sentences.into_iter().flatten()).join(" ").trim().into(),
        hold: target.hold.clone().or(obstacle).or(target.why_not_resizable.map(Into::into)),
    }
}

/// The status without its conditions.
pub(super) fn status(
    targets: &[Target],
    settings: &[Setting],
    functions: Vec<FunctionStatus>,
) -> PoolStatus {
    let text = |cpu: Cores| Some(Cores::from_millicores(cpu.millicores()).to_string());
    PoolStatus {
        cpu: text(targets.iter().map(|it| it.workload.requested()).sum()),
        recommended_cpu: text(settings.iter().map(|it| it.cpu * f64::from(it.containers)).sum()),
        functions: Some(functions),
        ..PoolStatus::default()
    }
}

pub(super) fn samples(pool: &str, target: &Target, recommended: Setting) -> Vec<Sample> {
    let replicas = f64::from(recommended.containers);
    let values = [
        (metrics::FUNCTION_REPLICAS, Some(target.workload.replicas.into())),
        (metrics::FUNCTION_RECOMMENDED_REPLICAS, Some(replicas)),
        (metrics::FUNCTION_CPU, Some(target.workload.requested().0)),
        (metrics::FUNCTION_RECOMMENDED_CPU, Some(recommended.cpu.0 * replicas)),
        (metrics::FUNCTION_ATTAINMENT, target.measured.and_then(|it| it.attainment)),
    ];
    metrics::known(&[("pool", pool), ("function", &target.function.name)], values)
}

impl ResourceStatus for PoolStatus {
    const FIGURES_INTERVAL: Millis = Millis::from_seconds(30.0);

    fn conditions(&self) -> &[Condition] {
        self.conditions.as_deref().unwrap_or_default()
    }

    fn set_conditions(
        &mut self,
        conditions: Vec<Condition>,
        state: Option<String>,
        generation: Option<i64>,
    ) {
        (self.conditions, self.state, self.observed_generation) =
            (Some(conditions), state, generation);
    }

    fn without_figures(&self) -> impl PartialEq + use<> {
        let functions = self.functions.iter().flatten();
        let each = functions.map(|it| (it.replicas, it.recommended_replicas, it.hold.clone()));
        (self.observed_generation, self.conditions.clone(), Vec::from_iter(each))
    }
}
