//! The objective of a plan that is given none: no slower than today.

use tailfit_core::progress::Silent;
use tailfit_core::{Allocation, Millis, Objective, Percentile, Target};
use tailfit_services::System;
use tailfit_services::plan::Planner;

use super::request::Request;
use crate::Calibrated;
use crate::error::{Error, Result};

/// A plan that keeps today's latency may be slower by this share.
pub const TOLERANCE: f64 = 0.1;
const NO_LIMIT: Millis = Millis::from_seconds(600.0);

/// The p95 that today's pods keep in nearly every minute at the planned load, with `tolerance` added.
/// Without manifests, today is as the traces recorded it.
pub fn todays_objective(
    calibrated: &Calibrated,
    request: &Request<'_>,
    tolerance: f64,
) -> Result<Objective> {
    let rate = calibrated.load(request.rate, &mut Vec::new())?.rate;
    let bindings = calibrated.bind(&request.policy, &mut Vec::new())?;
    let mut app = calibrated.app().clone();
    app.keep_stalls(|_| calibrated.workloads.is_none());
    let system = System::new(app, bindings.limits());
    let today = match calibrated.workloads {
        Some(_) => bindings.today_under(&system, rate),
        None => Allocation(vec![None; system.limits.len()]),
    };
    let loose =
        Objective { target: Target { api: None, percentile: Percentile::P95 }, limit: NO_LIMIT };
    let planner = Planner::new(&system, rate, std::slice::from_ref(&loose), request.seed, &Silent)?;
    let ceilings = planner.judge(&today, "today").1.into_iter().map(|it| it.ceiling);
    let limit = Millis(
        (ceilings.fold(Millis::ZERO, Millis::max).0 * (1.0 + tolerance) * 10.0).ceil() / 10.0,
    );
    if limit < NO_LIMIT {
        Ok(Objective { limit, ..loose })
    } else {
        Err(Error::OverloadedToday(rate))
    }
}
