//! The status, the conditions and the metrics of a pool.

use tailfit_core::control::Reason;
use tailfit_core::prose::listed;
use tailfit_core::{Cores, Millis};
use tailfit_functions::Setting;
use tailfit_k8s::quantity::rounded;

use super::spec::ValidPool;
use super::target::Target;
use crate::crd::{Condition, FunctionStatus, PoolMode, PoolStatus, Verdict};
use crate::metrics::{self, Sample};
use crate::status::ResourceStatus;
use crate::workers::Reading;

/// A False condition for a problem that only some of the functions have.
fn for_some(reason: &str, problem: String) -> Verdict {
    Verdict::no(reason, format!("{problem} The other functions are not affected."))
}

pub(super) fn conditions(
    spec: &ValidPool,
    targets: &[Target],
    reading: Option<&Reading>,
    is_paused: bool,
) -> Vec<Condition> {
    let names = |is_meant: fn(&Target) -> bool| {
        listed(targets.iter().filter(|it| is_meant(it)).map(|it| &it.function.name))
    };
    let is_absent = |it: &&_| targets.iter().all(|target| target.workload.name() != **it);
    let ready = match listed(spec.deployments.iter().filter(is_absent).map(|it| &it.name)).as_str()
    {
        "" => Verdict::yes("Valid", "The spec is valid, and its Deployments can be read."),
        absent => for_some("NoDeployment", format!("There is no Deployment {absent}.")),
    };
    let fresh = match (reading.map(|it| &it.requests), names(Target::lacks_metrics).as_str()) {
        (None, _) => Verdict::unknown("Starting", "Waiting for the first metrics."),
        (Some(Err(cause)), _) => Verdict::no("NoMetrics", cause),
        (_, "") => Verdict::yes("Fresh", "Every function has metrics."),
        (_, stale) => for_some("NoMetrics", format!("There are no fresh metrics for {stale}.")),
    };
    let (full, held) = (names(|it| it.room_limit.is_some()), names(|it| it.hold.is_some()));
    let acting = if spec.mode == PoolMode::Recommend {
        Verdict::unknown("Recommending", "The mode is Recommend, so nothing is changed.")
    } else if is_paused {
        Verdict::no("Paused", "The pool is paused.")
    } else if !full.is_empty() {
        for_some("NoRoom", format!("The cluster has no room for more pods of {full}."))
    } else if !held.is_empty() {
        for_some("Held", format!("The pool cannot change {held}; status.functions says why."))
    } else {
        Verdict::yes("Acting", "Every function gets what is recommended.")
    };
    vec![ready.named("Ready"), fresh.named("MetricsFresh"), acting.named("Acting")]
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
    let kept = target.shrink_hold.as_ref();
    let kept = kept.map(|it| format!("{} So its recommendation is not cut.", it.sentence));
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

/// A status with only the pool's total CPU.
pub(super) fn totals(targets: &[Target], settings: &[Setting]) -> PoolStatus {
    let text = |cpu: Cores| Some(rounded(cpu).to_string());
    PoolStatus {
        cpu: text(targets.iter().map(|it| it.workload.requested()).sum()),
        recommended_cpu: text(settings.iter().map(|it| it.cpu * f64::from(it.containers)).sum()),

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

    fn conditions_mut(&mut self) -> &mut [Condition] {
        self.conditions.as_deref_mut().unwrap_or_default()
    }

    fn set_state(&mut self, state: Option<String>, generation: Option<i64>) {
        (self.state, self.observed_generation) = (state, generation);
    }

    fn without_figures(&self) -> impl PartialEq + use<> {
        let functions = self.functions.iter().flatten();
        let each = functions.map(|it| (it.replicas, it.recommended_replicas, it.hold.clone()));
        (self.observed_generation, self.conditions.clone(), Vec::from_iter(each))
    }
}
