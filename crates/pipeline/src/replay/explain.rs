//! A replay's assumptions and warnings, in sentences.

use tailfit_core::prose::listed;
use tailfit_core::tuning::TUNED_ATTAINMENT;
use tailfit_replay::Rival;
use tailfit_report::figures::{length, percent, windows_met};
use tailfit_report::replay::Replay;
use tailfit_services::control::SEASON_HISTORY;

use super::context::Context;
use crate::{Diagnostic, Input, assumptions};

pub fn assumptions(context: &Context<'_>) -> Vec<String> {
    let Context { request, config, calibrated, bindings, system, replay, .. } = context;
    let mut sentences = Vec::from_iter(replay.scenario());
    sentences.extend(coverage(context).map(|it| request.wording.diagnostic(&it)));
    sentences.extend(config.mismatch.then(|| {
        "tailfit is not told that CPU costs are off by up to 30% and even over spans, that each pod idles at 10m, that arrivals come in bursts, or that a start takes 30 s.".into()
    }));
    sentences.extend((!config.only.is_empty()).then(|| {
        let only = listed(config.only);
        format!("tailfit controls only {only}. The rival hpa controls the other services.")
    }));
    let has_pods = |id: usize| bindings.services[id].is_some();
    sentences.extend(assumptions::of_twin(calibrated, None, has_pods, request.wording));
    sentences.extend(assumptions::stalls_removed(calibrated, &system.app));
    sentences.push(match (&calibrated.workloads, config.guaranteed) {
        (None, _) => format!("No manifests were given, so a new pod has a request and limit of {} CPU.", request.policy.pod_cpu),
        (_, true) => "Each request is set to its limit, so that no pod bursts for free.".into(),
        (_, false) => "Pods have their real requests and limits, and burst up to the limit while their node has a free core. A pod that uses more than it requests is charged its use.".into(),
    });
    sentences.push(calibrated.describe_nodes(system.app.nodes));
    let is_guess = system.app.nodes.is_some() && calibrated.nodes(true).is_none();
    sentences.extend(calibrated.names(|id| system.is_burstable(id)).map(|names| {
        let counts = format!("tailfit counts on the pods of {names} to burst.");
        let cause = format!(
            "{counts} Its operator does that only once it has measured the nodes, or is told their load."
        );
        let remedy = Input::NodeLoad.remedy("To replay on nodes like yours, give {}.");
        if is_guess { request.wording.advise(&cause, remedy) } else { counts }
    }));
    let mut workloads = bindings.services.iter().flatten().filter_map(|it| it.workload.as_ref());
    let has_hpas = workloads.any(|it| it.autoscaler.is_some());
    sentences.push(if has_hpas {
        "Your HPAs keep their bounds, behavior and CPU targets, or get 50% if they have no such target. Their other metrics are not simulated. A service without an HPA keeps its replicas.".into()
    } else {
        let cause = "No HPA of yours was found, so the rival hpa is one at 50% CPU on every service.";
        request.wording.advise(cause, Input::Manifests.remedy("If you have some, add them to {}."))
    });
    sentences.push("All controllers get the same arrivals, and five unscored minutes to find their steady state. tailfit and the HPAs read a scrape every 15 s. A resize in place takes 2 s, and a new pod 5.5 s unless the usage file gives startup_s.".into());
    sentences.extend(config.fast_scrape.map(|it| {
        format!("tailfit also watches an ingress that is scraped every {} s.", it.seconds())
    }));
    sentences.extend((context.length < SEASON_HISTORY).then(|| {
        format!(
            "A daily forecast needs {} of history and the workload has {}, so tailfit goes by the trend alone.",
            length(SEASON_HISTORY.seconds()),
            length(context.length.seconds())
        )
    }));
    sentences.push(format!(
        "CPU is what the services' own containers request, starting pods included. A core costs ${} an hour and a GiB ${}; cost includes memory and sidecars, where they are known.",
        request.policy.core_hour_price, request.policy.gibibyte_hour_price,
    ));
    sentences
}

/// Why a rival can be cheaper where pods may use more than they request.
pub fn bursting(context: &Context<'_>, result: &Replay) -> Option<String> {
    let (ours, (_, rival)) = result.leading_pair()?;
    let mut services = context.bindings.services.iter().enumerate();
    let can_burst = services.any(|(id, binding)| {
        binding.as_ref().is_some_and(|it| it.today.can_burst()) && !context.system.is_burstable(id)
    });
    let cause = format!(
        "The pods of {} may burst above their requests. Here tailfit counts only on what a pod requests, which also holds on a full node.",
        rival.name
    );
    let remedy = Input::Guaranteed.remedy("With {}, no pod bursts.");
    (can_burst && !context.config.guaranteed && rival.core_hours < ours.core_hours)
        .then(|| context.request.wording.advise(&cause, remedy))
}

/// What was left out of a long or heavy workload.
fn coverage(context: &Context<'_>) -> Option<Diagnostic> {
    let stretches = context.replay.stretches();
    let windows = stretches.iter().find(|it| it.weight > 1.0).map(|first| {
        format!(
            "{} windows of {} stand for the whole workload: the busiest, the one with the steepest rise, and the rest by load.",
            stretches.len(),
            length(first.length.seconds()),
        )
    });
    let scaled = (context.scale < 1.0).then(|| {
        format!(
            "Only {} of the load is played, and CPU is scaled back up. That overstates the CPU of services with few pods.",
            percent(context.scale)
        )
    });
    let parts: Vec<String> = windows.into_iter().chain(scaled).collect();
    let input = if context.config.windows.is_some() { Input::Windows } else { Input::Budget };
    let remedy = input.remedy("A larger {} plays more.");
    (!parts.is_empty()).then(|| Diagnostic::new("replay-partial", parts.join(" ")).with(remedy))
}

pub fn warnings(context: &Context<'_>, result: &Replay) -> Vec<Diagnostic> {
    let has_pods = |id: usize| context.bindings.services[id].is_some();
    let mut warnings = Vec::from_iter(assumptions::guessed_cpu(context.calibrated, has_pods));
    let doubt = result.accuracy.as_ref().filter(|it| !it.agrees);
    warnings.extend(doubt.map(|it| Diagnostic::new("twin-unconfirmed", &it.summary)));
    warnings.extend(coverage(context));
    let short = listed(
        result.controllers.iter().filter(|it| it.tuning_reached == Some(false)).map(|it| &it.name),
    );
    let message = format!(
        "No setting of {short} met the objective in {} of minutes, so the cheapest setting that came close to its best result is shown.",
        percent(TUNED_ATTAINMENT)
    );
    warnings.extend((!short.is_empty()).then(|| Diagnostic::new("rival-falls-short", message)));
    warnings.extend(worse_than_today(result));
    warnings
}

/// The headline is about CPU, so it must not be all that a reader sees if the saving costs minutes.
fn worse_than_today(result: &Replay) -> Option<Diagnostic> {
    let (ours, rivals) = result.controllers.split_first()?;
    let today = rivals.iter().find(|it| it.name == Rival::Hpa.to_string())?;
    let message = format!(
        "tailfit meets the objective in {} of minutes, and hpa in {}. It runs pods fuller, so it has less room for a sudden rise.",
        windows_met(ours.attainment),
        windows_met(today.attainment),
    );
    (ours.attainment < TUNED_ATTAINMENT.min(today.attainment))
        .then(|| Diagnostic::new("attainment-lower", message))
}
