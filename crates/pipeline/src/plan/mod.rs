//! Finds the cheapest allocation that meets the objectives.

mod context;
mod explain;
mod patch;
mod request;
mod result;
mod warnings;

use tailfit_core::progress::Progress;
use tailfit_report::plan::{Infeasible, Plan};
use tailfit_services::plan::Planner;
use tailfit_services::proposal::{Proposer, Refusal};

use crate::error::Result;
use crate::{Calibrated, Diagnostic};
use context::Context;
pub use patch::{Document, check_patchable};
pub use request::Request;

/// What the search found.
pub enum Outcome {
    /// A plan, with its patch if that was asked for. The caller, which has a clock, sets `solve_ms`.
    Feasible(Box<Plan>, Vec<Document>),
    /// No allocation meets the objectives.
    Infeasible(Box<Infeasible>),
}

/// Checks the twin, trains the models, and searches for the plan.
pub fn run(
    calibrated: &Calibrated,
    request: &Request<'_>,
    progress: &dyn Progress,
) -> Result<(Outcome, Vec<Diagnostic>)> {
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
    let proposed = match proposer.reach() {
        Ok(()) => {
            let train =
                || request.trainer(progress).models(proposer.system, rate, &mut diagnostics);
            proposer.propose(&mut given.map_or_else(train, Ok)?)
        }
        Err(refusal) => Err(refusal),
    };
    let infeasible = |why, limits: &[_], quota| {
        Outcome::Infeasible(Box::new(result::infeasible(&context, why, limits, quota)))
    };
    let outcome = match proposed {
        Ok(ref proposal) => {
            let plan = result::feasible(&context, &as_measured, proposal)?;
            diagnostics.extend(warnings::of_plan(&context, &as_measured, proposal, &plan));
            let patch = request.for_patch.then(|| patch::documents(&context, proposal, &plan));
            Outcome::Feasible(Box::new(plan), patch.transpose()?.unwrap_or_default())
        }
        Err(Refusal::Unreachable(ref why, ref limits)) => infeasible(why, limits, None),
        Err(Refusal::Quota(ref quota, ref why)) => {
            infeasible(why, &context.system.limits, Some(quota))
        }
        Err(Refusal::Check(error)) => return Err(error.into()),
    };
    Ok((outcome, diagnostics))
}
