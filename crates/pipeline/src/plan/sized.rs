//! Each workload as a plan leaves it: CPU from the twin, and the rest from any history.

use tailfit_core::matching::Matcher;
use tailfit_core::{ContainerId, Deployed, Heap, HpaTarget, Language};
use tailfit_k8s::patch::Fields;
use tailfit_report::plan::{Memory, Plan};
use tailfit_services::bindings::Policy;
use tailfit_services::proposal::Proposal;
use tailfit_sizing::{Advice, CpuSource, Histories, Margins, QuotaLedger, advise};

use super::context::Context;
use super::result::SAME_LOAD;
use crate::error::Result;
use crate::history::{assign, row};
use crate::{Calibrated, Diagnostic};

/// One workload, today and under the plan.
pub struct SizedWorkload {
    pub(crate) old: Deployed,
    pub(crate) new: Deployed,
    pub(crate) fields: Fields,
    pub(crate) hpa: Option<HpaTarget>,
    pub(crate) reason: String,
    /// Whether evidence for a cut is lacking.
    pub(crate) is_held: bool,
    /// Whether its service gets more CPU than it would have today at the planned load.
    pub(crate) grows: bool,
    /// Its position among the plan's services, if it is traced.
    service: Option<usize>,
}

impl SizedWorkload {
    /// `None` if no manifest describes the workload, or if no patch may name it.
    pub(crate) fn of_advice(advice: &Advice) -> Option<Self> {
        let (old, new) = advice.current.clone().zip(advice.patched())?;
        let is_fixed =
            old.controller.is_some() || old.best_effort || old.why_size_is_fixed().is_some();
        let reason = match &advice.withheld {
            Some(why) => format!("It keeps its size, since {why}."),
            None => advice.containers.first()?.reasons.join(" "),
        };
        let fields = Fields { replicas: false, all_sizes: true };
        (!is_fixed).then_some(Self {
            old,
            new,
            fields,
            hpa: advice.hpa,
            reason,
            is_held: false,
            grows: false,
            service: None,
        })
    }
}

/// The workload of each traced service, and whether its runtime sizes its heap from its limit.
pub(crate) fn traced_workloads(
    calibrated: &Calibrated,
    policy: &Policy,
) -> Result<Vec<(Deployed, bool)>> {
    let (bindings, mut all) = (calibrated.bind(policy, &mut Vec::new())?, Vec::new());
    for (binding, service) in bindings.services.iter().zip(&calibrated.app().services) {
        let has_heap = service.runtime.language.is_some_and(Language::sizes_heap_from_limit);
        let measured = binding.iter().filter(|it| !it.unmeasured);
        all.extend(measured.flat_map(|it| it.workloads()).map(|it| (it.clone(), has_heap)));
    }
    Ok(all)
}

/// It also adds memory and the untraced workloads to `plan`.
pub fn workloads(
    context: &Context<'_>,
    proposal: &Proposal,
    plan: &mut Plan,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<SizedWorkload> {
    let mut sized = traced(context, proposal, plan);
    let calibrated = context.calibrated;
    let Some(all) = &calibrated.workloads else { return sized };
    let history = calibrated.history.clone().unwrap_or_default();
    let (end, histories) = (history.end, assign(history, all, diagnostics).known);
    let measured = calibrated.measured_peak().or(calibrated.calibration.rate);
    let is_heavier = measured.is_some_and(|it| context.load.rate > it * SAME_LOAD);
    let mut ledger = QuotaLedger::default();
    sized.iter().for_each(|it| ledger.charge(&it.old, &it.new));
    let mut advise_on = |workload: &Deployed, histories: &Histories, source: CpuSource| {
        let mut advice = advise(workload, histories, &source, end, Margins::default());
        if workload.is_rebuilt {
            advice.withhold("its manifest was rebuilt from metrics");
        }
        let is_cut = |new: Deployed| workload.pod_resources().excess(new.pod_resources()).is_some();
        if is_heavier && advice.patched().is_some_and(is_cut) {
            advice.withhold("the plan is for more load than its history has seen");
        }
        ledger.admit(&mut advice);
        advice
    };
    for workload in sized.iter_mut().filter(|_| calibrated.history.is_some()) {
        let Some(at) = all.iter().position(|it| is_same(it, &workload.old)) else { continue };
        let has_new_target = workload.hpa.is_some_and(|it| !it.keeps_metrics);
        let may_cut_memory = workload.new.replicas >= workload.old.replicas && !has_new_target;
        let advice =
            advise_on(&workload.new, &histories[at], CpuSource::Planned { may_cut_memory });
        workload.new = advice.patched().unwrap_or_else(|| workload.new.clone());
        workload.fields.all_sizes = true;
        let shown = row(&advice, &ContainerId::default(), Vec::new(), &context.request.policy);
        let reason = shown.containers.first().map(|it| it.reason.clone()).unwrap_or_default();
        workload.reason += &format!(" {reason}");
        let (old, new) = (&workload.old.main, &workload.new.main);
        if let Some(service) = workload.service.and_then(|at| plan.services.get_mut(at)) {
            let (request_mib, limit_mib) = (new.memory, new.memory_limit);
            let (current_request_mib, current_limit_mib) = (old.memory, old.memory_limit);
            service.memory.get_or_insert(Memory {
                request_mib,
                limit_mib,
                current_request_mib,
                current_limit_mib,
                reason,
            });
        }
    }
    for at in untraced(calibrated, all, &sized) {
        let advice = advise_on(&all[at], &histories[at], CpuSource::Usage);
        plan.untraced.push(row(
            &advice,
            &ContainerId::default(),
            Vec::new(),
            &context.request.policy,
        ));
        sized.extend(SizedWorkload::of_advice(&advice).filter(|_| calibrated.history.is_some()));
    }
    sized
}

fn is_same(a: &Deployed, b: &Deployed) -> bool {
    (&a.namespace, &a.kind, &a.name) == (&b.namespace, &b.kind, &b.name)
}

/// The positions of the workloads that share a namespace with a planned one, and have no spans.
fn untraced(calibrated: &Calibrated, all: &[Deployed], planned: &[SizedWorkload]) -> Vec<usize> {
    let matcher = Matcher { workloads: all, pairs: &calibrated.pairs };
    let matched = matcher.services(&calibrated.app().services).unwrap_or_default();
    // A service that only its callers' spans show, such as a database, is not planned.
    let is_planned = |at: usize| {
        planned.iter().any(|it| is_same(&it.old, &all[at]))
            || matched
                .iter()
                .enumerate()
                .any(|(id, own)| own.contains(&at) && calibrated.calibration.usage[id].is_some())
    };
    let is_near = |at: usize| planned.iter().any(|it| it.old.namespace == all[at].namespace);
    (0..all.len()).filter(|at| is_near(*at) && !is_planned(*at)).collect()
}

fn traced(context: &Context<'_>, proposal: &Proposal, plan: &Plan) -> Vec<SizedWorkload> {
    let today = context.bindings.today_under(&context.system, context.load.rate);
    let mut all = Vec::new();
    for (at, ((id, pods), service)) in
        proposal.plan.allocation.iter().zip(&plan.services).enumerate()
    {
        let Some(binding) = context.bindings.services[id].as_ref().filter(|it| !it.unmeasured)
        else {
            continue;
        };
        let hpa = proposal.hpas[id].map(|it| HpaTarget {
            percent: it.percent,
            min_replicas: it.min_replicas,
            max_replicas: it.max_replicas,
            keeps_metrics: it.keeps_metrics,
        });
        let has_heap = context.system.app.services[id]
            .runtime
            .language
            .is_some_and(Language::sizes_heap_from_limit);
        for (old, mut new) in binding.patched(*pods) {
            if has_heap && new.main.heap == Heap::Unknown {
                new.main.heap = Heap::FollowsLimit;
            }
            all.push(SizedWorkload {
                old: old.clone(),
                new,
                fields: Fields { replicas: !binding.has_other_owner, all_sizes: false },
                hpa,
                reason: service.reason.clone(),
                is_held: context.holds[id].keeps_today,
                grows: today.0[id].is_some_and(|it| pods.total() > it.total()),
                service: Some(at),
            });
        }
    }
    all
}
