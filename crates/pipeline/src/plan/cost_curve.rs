//! What other objectives would cost, with the models that the plan has trained.

use tailfit_core::progress::{Progress, Silent, during};
use tailfit_core::{Millis, Objective};
use tailfit_report::sizes::CostPoint;
use tailfit_services::model::Model;
use tailfit_services::proposal::{Proposal, Proposer};

use super::context::Context;
use super::result::monthly_cost;

/// Every objective's limit is multiplied by each of these.
const FACTORS: [f64; 4] = [0.75, 1.4, 2.0, 3.0];

/// In the order of their limits. An objective that cannot be met has no point.
pub fn points(
    context: &Context<'_>,
    proposer: &Proposer<'_>,
    chosen: &Proposal,
    models: &mut [Model],
    progress: &dyn Progress,
) -> Vec<CostPoint> {
    let point = |objectives: &[Objective], proposal: &Proposal, is_chosen| {
        let monthly_cost = monthly_cost(context, &proposal.plan.allocation);
        Some(CostPoint { target_ms: objectives.first()?.limit, monthly_cost, is_chosen })
    };
    let other = |factor: f64| {
        let scaled = |it: &Objective| Objective {
            limit: Millis((it.limit.0 * factor).ceil()),
            ..it.clone()
        };
        let objectives = &Vec::from_iter(proposer.objectives.iter().map(scaled));
        let proposal = Proposer { objectives, progress: &Silent, ..*proposer }.propose(models);
        progress.step();
        point(objectives, &proposal.ok()?, false)
    };
    let mut all = during(progress, "Pricing other objectives", FACTORS.len(), || {
        Vec::from_iter(FACTORS.into_iter().filter_map(other))
    });
    all.extend(point(proposer.objectives, chosen, true));
    all.sort_by(|a, b| a.target_ms.0.total_cmp(&b.target_ms.0));
    // A plan that meets one objective meets every looser one too.
    for at in 1..all.len() {
        if !all[at].is_chosen {
            all[at].monthly_cost = all[at].monthly_cost.min(all[at - 1].monthly_cost);
        }
    }
    all
}
