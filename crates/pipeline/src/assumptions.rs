//! What a simulation takes for granted, in sentences.

use tailfit_core::prose::counted;
use tailfit_core::{App, Millis, Peak, Percentile, ServiceId};
use tailfit_traces::{Tail, stalled};

use crate::load::RateOrigin;
use crate::runtime::SlotsOrigin;
use crate::{Calibrated, Diagnostic, Input, Load, Wording};

/// `None` unless the CPU of some service under our control is a guess.
pub fn guessed_cpu(
    calibrated: &Calibrated,
    controlled: impl Fn(ServiceId) -> bool,
) -> Option<Diagnostic> {
    let usage = &calibrated.calibration.usage;
    let cpu = calibrated.app().cpu_per_request();
    let lacking =
        calibrated.names(|id| controlled(id) && usage[id].is_none() && cpu[id] > Millis::ZERO)?;
    let whose = match usage.iter().all(Option::is_none) {
        true => "No CPU usage was given, so all of each service's own time".to_owned(),
        false => format!("No CPU usage was given for {lacking}, so all their own time"),
    };
    let cause = format!(
        "{whose} counts as CPU, except where the traces show a database or an outside call. That can be far from the truth."
    );
    Some(Diagnostic::new("cpu-guessed", cause).with(Input::Usage.remedy("To measure it, give {}.")))
}

/// The assumptions of any run of the twin. `load` is `None` if that varies.
pub fn of_twin(
    calibrated: &Calibrated,
    load: Option<&Load>,
    controlled: impl Fn(ServiceId) -> bool + Copy,
    wording: Wording,
) -> Vec<String> {
    let measured = "CPU for each call is as measured. The rest of a service's own time is waiting, which CPU cannot shorten.";
    let window =
        calibrated.front_door_peak().map(|Peak { seconds, resolution_seconds, .. }| {
            format!(" over {seconds} s (they resolve nothing shorter than {resolution_seconds} s)")
        });
    let peak = format!("which is the peak that the metrics show{}", window.unwrap_or_default());
    let origin = |load: &Load| match load.origin {
        RateOrigin::Given => "as given",
        RateOrigin::Peak => peak.as_str(),
        RateOrigin::Usage => "as the usage file shows at the front door",
        RateOrigin::SampledTraces => {
            "which is what the traces show, corrected for their stated sampling"
        }
        RateOrigin::TracesOfUnknownSampling => {
            "which is what the traces show if none was lost to sampling"
        }
    };
    [
        guessed_cpu(calibrated, controlled).map(|it| wording.diagnostic(&it)),
        calibrated.calibration.usage.iter().any(Option::is_some).then(|| measured.to_owned()),
        load.map(|load| format!("The load is a steady {}, {}. Requests arrive at random, in the {} mix of APIs.", load.rate, origin(load), if calibrated.recording.reweighted { "measured" } else { "traces'" })),
        calibrated.recording.reweighted.then(|| "Traces are a biased sample, so they are weighted to the routes and latencies in the metrics.".into()),
        calibrated.names(|id| calibrated.calibration.other_callers.contains(&id)).map(|names| {
            format!("The usage shows more calls to {names} than the traces explain. That load is kept, and grows with the rest.")
        }),
        calibrated.names(|id| !controlled(id)).map(|names| format!("At any load, calls to {names} take as long as in the traces.")),
        Some("Calls go to pods at random, and a request uses one core at most.".into()),
    ]
    .into_iter()
    .flatten()
    .chain(of_runtimes(calibrated, controlled))
    .collect()
}

/// A sentence for each runtime that limits its pods.
fn of_runtimes(calibrated: &Calibrated, controlled: impl Fn(ServiceId) -> bool) -> Vec<String> {
    let services = &calibrated.app().services;
    let of_slots = |id: ServiceId| {
        let origin = match calibrated.slots_origins[id]? {
            SlotsOrigin::UsageFile => "as the usage file says",
            SlotsOrigin::Command => "as its command and environment say",
            SlotsOrigin::Plan => "as the plan says",
            SlotsOrigin::DefaultExceeded => {
                return Some(format!(
                    "A pod of {} was seen to hold more calls than its command allows by default, so no limit is assumed. If it has one, give slots in the usage file.",
                    services[id].name,
                ));
            }
            SlotsOrigin::Spans => {
                "since its spans never overlap more (if that is wrong, give slots in the usage file)"
            }
        };
        Some(format!(
            "A pod of {} holds {} at once, {origin}. Latency includes the wait of further calls, which its spans do not show.",
            services[id].name,
            counted(services[id].runtime.slots? as usize, "call"),
        ))
    };
    let has_one_core = |id: ServiceId| {
        let (runtime, given) = (services[id].runtime, services[id].max_pod_cpu);
        controlled(id) && runtime.cores == Some(1) && runtime.slots.is_none() && given.is_none()
    };
    let of_cores = calibrated.names(has_one_core).map(|names| {
        format!("Each pod of {names} runs its calls on one core. If it can use more, give max_pod_cpu in the usage file.")
    });
    (0..services.len()).filter(|id| controlled(*id)).filter_map(of_slots).chain(of_cores).collect()
}

/// Says how much faster the traces are without their throttling stalls, if they have any.
pub fn stalls_removed(calibrated: &Calibrated, app: &App) -> Option<String> {
    let stalls = stalled(app);
    let throttled = calibrated.names(|id| stalls[id].stalls > 0)?;
    let recorded = calibrated.recording.latency(Percentile::P95);
    let freed = Tail::of(app, &app.front_door(), Percentile::P95).estimate;
    Some(format!(
        "The traces show throttling in {throttled}. Enough CPU removes it, which takes their p95 from {recorded} to {freed}."
    ))
}
