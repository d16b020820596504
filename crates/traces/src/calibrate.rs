//! Splits each service's own time into CPU and waiting, by its measured usage.

use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{Api, App, Millis, Rps, ServiceId, Step, Usage, Visit, Warning, Work};

use crate::outliers;

/// Sampled traces and metrics never agree exactly, so a smaller excess is not another caller.
const RATE_TOLERANCE: f64 = 0.05;
const UNTRACED_EXAMPLES: usize = 200;
/// The most CPU that one visit is assumed to use without measured usage. Longer visits have nearly
/// always been waiting.
pub(crate) const LONGEST_GUESS: Millis = Millis::from_seconds(2.0);
const LONGEST_STRETCH: Millis = Millis(100.0);

/// The usage is of some other application.
#[derive(Debug, thiserror::Error)]
#[error("names other services than the traces do: it has {usage}, and the traces have {traces}")]
pub struct CalibrationError {
    usage: String,
    traces: String,
}

/// What calibration learned beside the costs.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    /// Each service's usage, where there was any.
    pub usage: Vec<Option<Usage>>,
    /// Each service's own time for one call, as the spans show it.
    pub own_time: Vec<Millis>,
    /// The rate of front-door requests that the usage implies.
    pub rate: Option<Rps>,
    /// Services that measure more calls than the traces explain.
    pub other_callers: Vec<ServiceId>,
    /// Rows and services that did not match.
    pub warnings: Vec<Warning>,
}

/// Makes the CPU in `app` agree with `usage`. In a service with no usage, all own time stays CPU.
pub fn calibrate(app: &mut App, usage: &[Usage]) -> Result<Calibration, CalibrationError> {
    let names = || usage.iter().map(|row| row.service.as_str());
    let rows: Vec<Option<usize>> =
        app.services.iter().map(|service| best_match(&service.name, names().enumerate())).collect();
    let matched = rows.iter().flatten().count();
    // Two applications can share a name such as `frontend` by chance.
    if 2 * matched < usage.len().min(rows.len()) {
        let traces = listed(app.services.iter().map(|service| &service.name));
        return Err(CalibrationError { usage: listed(names()), traces });
    }

    let mut warnings = Vec::new();
    let unused = names().zip(0..).filter(|(_, row)| !rows.contains(&Some(*row)));
    let unused: Vec<&str> = unused.map(|(name, _)| name).collect();
    if !unused.is_empty() {
        let message = format!("The usage of {} matches no service in the traces.", listed(unused));
        warnings.push(Warning::new("usage-unmatched", message));
    }
    // When several services match one row, it gives their cost per call, but not the rate of each.
    let of_row = |row: usize| {
        let is_shared = rows.iter().filter(|it| **it == Some(row)).count() > 1;
        Usage { rps: usage[row].rps.filter(|_| !is_shared), ..usage[row].clone() }
    };
    let usage: Vec<Option<Usage>> = rows.iter().map(|row| row.map(of_row)).collect();
    let (own, calls) = (app.cpu_per_request(), app.served_calls());
    let own_time = own.into_iter().zip(calls).map(|(own, calls)| own / calls).collect();
    for (service, usage) in app.services.iter_mut().zip(&usage) {
        let Some(usage) = usage else { continue };
        service.idle = usage.idle.unwrap_or(service.idle);
        service.startup = usage.startup.unwrap_or(service.startup);
        service.max_pod_cpu = usage.max_pod_cpu;
    }
    bound_guesses(app, &usage);
    spread_cpu(app, &usage);
    divide_long_work(app);
    let rate = front_door_rate(app, &usage);
    let other_callers = rate.map(|rate| add_other_callers(app, &usage, rate)).unwrap_or_default();
    Ok(Calibration { usage, own_time, rate, other_callers, warnings })
}

/// Turns own time past [`LONGEST_GUESS`] into waiting, wherever the usage does not bound the CPU.
fn bound_guesses(app: &mut App, usage: &[Option<Usage>]) {
    let bound = |visit: &mut Visit| {
        let share = (LONGEST_GUESS / visit.cpu()).min(1.0);
        visit.edit_own_work(&mut |work| {
            (work.cpu, work.wait) = (work.cpu * share, work.wait + work.cpu * (1.0 - share));
        });
    };
    app.edit_visits(|visit| {
        if usage[visit.service].is_none() {
            bound(visit);
        }
    });
    let served = app.per_served_request(|visit| visit.cpu().0);
    let is_extra = |root: &&mut Visit| {
        served[root.service] > 0.0
            && usage[root.service].as_ref().is_some_and(|it| it.rps.is_none())
    };
    let self_started =
        app.apis.iter_mut().filter(|api| api.self_started).flat_map(|api| &mut api.requests);
    self_started.map(|it| &mut it.root).filter(is_extra).for_each(bound);
}

/// Spreads the measured CPU over spans in proportion to their own time. CPU that does not fit is
/// added equally to every stretch, as trailing CPU. Scaling up instead would turn one recorded
/// pause into an enormous burst.
fn spread_cpu(app: &mut App, usage: &[Option<Usage>]) {
    let stretches = |visit: &Visit| visit.sum_work(|work| (work.cpu > Millis::ZERO).into());
    let (calls, all) = (app.served_calls(), app.cpu_per_request());
    let served = app.per_served_request(|visit| visit.cpu().0);
    let measured = |service: ServiceId| {
        let usage = usage[service].as_ref()?;
        let (for_calls, served) = (usage.cpu_per_call * calls[service], Millis(served[service]));
        // A row with a rate covers all the CPU that was used. A row without covers only calls, and
        // work that the service starts by itself is assumed to be as CPU-bound as its calls.
        let has_more = usage.rps.is_none() && served > Millis::ZERO;
        let busy = if has_more { (for_calls / served).min(1.0) } else { 0.0 };
        Some(for_calls + (all[service] - served) * busy)
    };
    let waiting = |(service, own): (ServiceId, Millis)| {
        measured(service).map_or(Millis::ZERO, |cpu| (own - cpu).max(Millis::ZERO))
    };
    let waiting: Vec<Millis> = app.cpu_per_request().into_iter().enumerate().map(waiting).collect();
    outliers::turn_into_waiting(app, &waiting);
    let (own, stretches) = (app.cpu_per_request(), app.per_request(stretches));
    app.edit_steps(|service, step| {
        if let (Step::Work(work), Some(measured)) = (step, measured(service))
            && work.cpu > Millis::ZERO
        {
            let cpu = work.cpu * (measured / own[service]).min(1.0);
            work.wait += work.cpu - cpu;
            work.cpu = cpu;
            work.trailing_cpu = (measured - own[service]).max(Millis::ZERO) / stretches[service];
        }
    });

    // A database or a gateway shows no own time at all, so all its CPU is trailing CPU.
    let visits = app.visits();
    app.edit_visits(|visit| {
        if let Some(cpu) = measured(visit.service).filter(|_| stretches[visit.service] == 0.0) {
            let work = Work { trailing_cpu: cpu / visits[visit.service], ..Work::default() };
            visit.steps.insert(0, Step::Work(work));
        }
    });
}

/// Divides long stretches of background work into short ones. A real job shares the CPU with
/// requests, but the twin would treat one long stretch as a backlog, and drop requests.
fn divide_long_work(app: &mut App) {
    let divided = |step: Step| match step {
        Step::Work(work) if work.cpu > LONGEST_STRETCH => {
            let count = (work.cpu / LONGEST_STRETCH).ceil();
            let part = Work { cpu: work.cpu / count, wait: work.wait / count, ..Work::default() };
            let last = Work { cpu: part.cpu, wait: part.wait, ..work };
            std::iter::repeat_n(part, count as usize - 1).chain([last]).map(Step::Work).collect()
        }
        step => vec![step],
    };
    let background = app.apis.iter_mut().filter(|api| api.background);
    for steps in background.flat_map(|api| &mut api.requests).map(|it| &mut it.root.steps) {
        *steps = std::mem::take(steps).into_iter().flat_map(divided).collect();
    }
}

/// The rate of front-door requests, from the measured rate of the busiest API's root service.
fn front_door_rate(app: &App, usage: &[Option<Usage>]) -> Option<Rps> {
    let entry = app.apis.first()?.requests.first()?.root.service;
    let measured = usage[entry].as_ref()?.rps.filter(|rps| *rps > Rps::ZERO)?;
    Some(measured / app.served_calls()[entry])
}

/// Adds background load for the calls that a service measures but the traces do not show.
fn add_other_callers(app: &mut App, usage: &[Option<Usage>], rate: Rps) -> Vec<ServiceId> {
    let (visits, cpu) = (app.served_calls(), app.cpu_per_request());
    let mut services = Vec::new();
    for (service, usage) in usage.iter().enumerate() {
        let measured = usage.as_ref().and_then(|usage| usage.rps).map_or(0.0, |rps| rps / rate);
        if measured <= visits[service] * (1.0 + RATE_TOLERANCE) {
            continue;
        }
        let mut costs = Vec::new();
        for (_, root) in app.trees() {
            root.walk(&mut |visit| costs.extend((visit.service == service).then(|| visit.cpu())));
        }
        let examples: Vec<Millis> =
            costs.iter().copied().step_by(costs.len().div_ceil(UNTRACED_EXAMPLES)).collect();
        let example_total: Millis = examples.iter().copied().sum();
        let wanted_total = cpu[service] / visits[service] * examples.len() as f64;
        let scale = if example_total > Millis::ZERO { wanted_total / example_total } else { 0.0 };
        let visit = |cpu: Millis| Visit::new(service, "untraced", vec![Step::cpu(cpu * scale)]);
        let name = format!("{} (untraced)", app.services[service].name);
        let roots = examples.into_iter().map(visit).collect();
        let api = Api::uniform(name, measured - visits[service], roots);
        app.apis.push(Api { background: true, ..api });
        services.push(service);
    }
    services
}
