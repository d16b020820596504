//! What a simulation takes for granted, in sentences.

use tailfit_core::prose::listed;
use tailfit_core::{App, Millis, Percentile, ServiceId, Warning};
use tailfit_report::figures::percent;
use tailfit_traces::{Tail, routes_of, stalled};

use crate::load::{Load, Loaded, RateOrigin};

/// The share of failed requests past which metrics no longer show normal work.
pub const NOTABLE_FAILURES: f64 = 0.02;

pub fn names(app: &App, chosen: impl Fn(ServiceId) -> bool) -> Option<String> {
    let services = app.services.iter().enumerate().filter(|(id, _)| chosen(*id));
    Some(listed(services.map(|(_, service)| &service.name))).filter(|names| !names.is_empty())
}

/// `None` unless the CPU of some service under our control is a guess.
pub fn unmeasured_cpu(loaded: &Loaded, controlled: impl Fn(ServiceId) -> bool) -> Option<String> {
    let usage = &loaded.calibration.usage;
    let cpu = loaded.app().cpu_per_request();
    let lacking =
        names(loaded.app(), |id| controlled(id) && usage[id].is_none() && cpu[id] > Millis::ZERO)?;
    let whose = match usage.iter().all(Option::is_none) {
        true => "No CPU usage was given, so all of each service's own time".to_owned(),
        false => format!("No CPU usage was given for {lacking}, so all their own time"),
    };
    Some(format!(
        "{whose} counts as CPU, except where the traces show a database or an outside call. That can be far from the truth: give --usage."
    ))
}

/// The assumptions of any run of the twin. `load` is `None` if that varies.
pub fn of_twin(
    loaded: &Loaded,
    load: Option<&Load>,
    controlled: impl Fn(ServiceId) -> bool + Copy,
) -> Vec<String> {
    let app = loaded.app();
    let measured = "CPU for each call is as measured. The rest of a service's own time is waiting, which CPU cannot shorten.";
    let window = loaded.front_door_peak().map(|it| {
        format!(
            " over {} s (they resolve nothing shorter than {} s)",
            it.seconds, it.resolution_seconds
        )
    });
    let peak = format!("which is the peak that the metrics show{}", window.unwrap_or_default());
    let origin = |load: &Load| match load.origin {
        RateOrigin::Flag => "as given",
        RateOrigin::Peak => peak.as_str(),
        RateOrigin::Usage => "as the usage file shows at the front door",
        RateOrigin::SampledTraces => {
            "which is what the traces show, corrected for their stated sampling"
        }
        RateOrigin::TracesAsTheyAre => "which is what the traces show if none was lost to sampling",
    };
    [
        unmeasured_cpu(loaded, controlled),
        loaded.calibration.usage.iter().any(Option::is_some).then(|| measured.to_owned()),
        load.map(|load| format!("The load is a steady {}, {}. Requests arrive at random, in the {} mix of APIs.", load.rate, origin(load), if loaded.recording.reweighted { "measured" } else { "traces'" })),
        loaded.recording.reweighted.then(|| "Traces are a biased sample, so they are weighted to the routes and latencies in the metrics.".into()),
        names(app, |id| loaded.calibration.other_callers.contains(&id)).map(|names| {
            format!("The usage shows more calls to {names} than the traces explain. That load is kept, and grows with the rest.")
        }),
        names(app, |id| !controlled(id)).map(|names| format!("At any load, calls to {names} take as long as in the traces.")),
        Some("Calls go to pods at random, a request uses one core at most, and nodes have room.".into()),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// A warning for each throttled service, the worst first.
pub fn throttling(loaded: &Loaded) -> Vec<Warning> {
    let app = loaded.app();
    let mut throttled: Vec<_> =
        app.services.iter().zip(stalled(app)).filter(|(_, it)| it.stalls > 0).collect();
    throttled.sort_by(|a, b| b.1.total.0.total_cmp(&a.1.total.0));
    let warning = |(service, stalled): (&tailfit_core::Service, tailfit_traces::Stalled)| {
        let message = format!(
            "{} was throttled: {} stalls of {} on average, in {} calls, ended at one phase of the 100 ms CFS period.",
            service.name,
            stalled.stalls,
            stalled.total / stalled.stalls as f64,
            stalled.calls,
        );
        Warning::new("throttled", message)
    };
    let counted = |(id, service): (usize, &tailfit_core::Service)| {
        let share =
            loaded.counted_throttling(id).filter(|_| throttled.iter().all(|it| it.0 != service))?;
        let message = format!(
            "{} was throttled in {} of its CFS periods. The traces do not show which pauses those were, so they stay in, and a plan may be larger than it needs to be. Traces from a time without throttling avoid that.",
            service.name,
            percent(share),
        );
        Some(Warning::new("throttled", message))
    };
    let unseen: Vec<Warning> = app.services.iter().enumerate().filter_map(counted).collect();
    throttled.into_iter().map(warning).chain(unseen).collect()
}

/// What taking the stalls out does, if there were any.
pub fn stalls_removed(loaded: &Loaded, app: &App) -> Option<String> {
    let stalls = stalled(app);
    let throttled = names(app, |id| stalls[id].stalls > 0)?;
    let (recorded, freed) = (
        loaded.recording.latency(Percentile::P95),
        Tail::of(app, &app.front_door(), Percentile::P95).estimate,
    );
    Some(format!(
        "The traces show throttling in {throttled}. Enough CPU removes it, which takes their p95 from {recorded} to {freed}."
    ))
}

/// Whether the metrics count many failed calls to a service.
pub fn is_failing(loaded: &Loaded, service: ServiceId) -> bool {
    let name = &loaded.app().services[service].name;
    let routes = loaded.traffic.iter().flat_map(|it| routes_of(name, &it.whole));
    routes.map(|it| it.failed_rps.0 - NOTABLE_FAILURES * it.rps.0).sum::<f64>() > 0.0
}

/// An outage looks cheap: failed requests are quick, and use little CPU.
pub fn failures(loaded: &Loaded) -> Option<Warning> {
    let failing = names(loaded.app(), |id| is_failing(loaded, id))?;
    let message = format!(
        "Over {} of the calls to {failing} failed. Failed calls may cost less than real ones, so choose a healthy time with --since and --until.",
        percent(NOTABLE_FAILURES)
    );
    Some(Warning::new("requests-failed", message))
}
