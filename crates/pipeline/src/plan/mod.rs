//! Finds the cheapest allocation that meets the objectives.

mod context;
mod cost_curve;
mod explain;
mod objective;
mod patch;
mod request;
mod result;
mod sized;
mod warnings;

use tailfit_core::progress::Progress;
use tailfit_report::figures::percent;
use tailfit_report::plan::{Infeasible, Plan};
use tailfit_services::plan::Planner;
use tailfit_services::proposal::{Proposer, Refusal};

use crate::error::Result;
use crate::{Calibrated, Diagnostic};
use context::Context;
pub(crate) use objective::{TOLERANCE, todays_objective};
pub use patch::{Document, check_patchable, documents};
pub use request::Request;
pub use sized::SizedWorkload;
pub(crate) use sized::traced_workloads;

/// What the search found.
pub enum Outcome {
    /// A plan, with the workloads as it leaves them. The caller, which has a clock, sets `solve_ms`.
    Feasible(Box<Plan>, Vec<SizedWorkload>),
    /// No allocation meets the objectives.
    Infeasible(Box<Infeasible>),
}

/// Checks the twin, trains the models, and searches for the plan.
pub fn run(
    calibrated: &Calibrated,
    request: &Request<'_>,
    progress: &dyn Progress,
) -> Result<(Outcome, Vec<Diagnostic>)> {
    if request.objectives.is_empty() {
        let objectives = &[todays_objective(calibrated, request, TOLERANCE)?];
        let (mut outcome, diagnostics) =
            run(calibrated, &Request { objectives, ..request.clone() }, progress)?;
        if let Outcome::Feasible(plan, _) = &mut outcome {
            let sentence = format!(
                "No objective was given, so it is the p95 that today's pods keep in nearly every minute, and {} more.",
                percent(TOLERANCE)
            );
            plan.assumptions.insert(0, sentence);
        }
        return Ok((outcome, diagnostics));
    }
    let mut diagnostics = calibrated.diagnostics.clone();
    diagnostics.extend(patch::rebuilt_manifests(calibrated).filter(|_| request.for_patch));
    let context = Context::new(calibrated, request, &mut diagnostics)?;
    diagnostics.extend(warnings::of_input(&context)?);
    let (&Request { objectives, seed, .. }, rate) = (request, context.load.rate);
    let as_measured = Planner::new(&context.system, rate, objectives, seed, progress)?;
    let given = context.given_models(&mut diagnostics)?;
    let proposer = Proposer {
        system: context.sized_for(),
        bindings: &context.bindings,
        holds: &context.holds,
        min_limit: request.policy.min_limit,
        rate,
        objectives,
        seed,
        progress,
    };
    let mut models = Vec::new();
    let proposed = match proposer.reach() {
        Ok(()) => {
            let train =
                || request.trainer(progress).models(proposer.system, rate, &mut diagnostics);
            models = given.map_or_else(train, Ok)?;
            proposer.propose(&mut models)
        }
        Err(refusal) => Err(refusal),
    };
    let infeasible = |why, limits: &[_], quota| {
        Outcome::Infeasible(Box::new(result::infeasible(&context, why, limits, quota)))
    };
    let outcome = match proposed {
        Ok(ref proposal) => {
            let mut plan = result::feasible(&context, &as_measured, proposal)?;
            diagnostics.extend(warnings::of_plan(&context, &as_measured, proposal, &plan));
            if request.with_cost_curve {
                plan.cost_curve =
                    cost_curve::points(&context, &proposer, proposal, &mut models, progress);
            }
            let sized = sized::workloads(&context, proposal, &mut plan, &mut diagnostics);
            Outcome::Feasible(Box::new(plan), sized)
        }
        Err(Refusal::Unreachable(ref why, ref limits)) => infeasible(why, limits, None),
        Err(Refusal::Quota(ref quota, ref why)) => {
            infeasible(why, &context.system.limits, Some(quota))
        }
        Err(Refusal::Check(error)) => return Err(error.into()),
    };
    Ok((outcome, diagnostics))
}
