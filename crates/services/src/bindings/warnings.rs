//! Warnings about services that match no workload, or that a patch cannot fully change.

use tailfit_core::prose::listed;
use tailfit_core::{App, Deployed, Warning};

use super::Binding;

pub(super) fn of(app: &App, services: &[Option<Binding>]) -> Vec<Warning> {
    let warn = |code, advice: &str, applies: &dyn Fn(Option<&Binding>) -> bool| {
        let services =
            app.services.iter().zip(services).filter(|(_, binding)| applies(binding.as_ref()));
        let names = listed(services.map(|(service, _)| &service.name));
        (!names.is_empty()).then(|| Warning::new(code, advice.replace("{}", &names)))
    };
    let has = |binding: Option<&Binding>, holds: fn(&Deployed) -> bool| {
        binding.and_then(|binding| binding.workload.as_ref()).is_some_and(holds)
    };
    let fixed = app.services.iter().zip(services).filter_map(|(service, binding)| {
        let why = binding.as_ref()?.workload.as_ref()?.why_size_is_fixed()?;
        let message = format!("The pods of {} keep their size, since {why}.", service.name);
        Some(Warning::new("size-not-patchable", message))
    });
    [
        warn(
            "service-unmatched",
            "No single workload matches {}. Such a service is modelled as in the traces, and never resized. To name its workload, use --map SERVICE=WORKLOAD.",
            &|binding| binding.is_none(),
        ),
        warn(
            "sidecar-without-request",
            "A sidecar of {} requests no CPU, so its cost is not counted.",
            &|binding| has(binding, |it| it.pod.sidecars.iter().any(|sidecar| sidecar.request.is_none())),
        ),
        warn(
            "proxy-limited",
            "A proxy in the pods of {} has a low CPU limit, and its CPU use is unknown. It might not carry more calls, so a patch removes no pods.",
            &|binding| has(binding, |it| it.pod.has_limited_proxy()),
        ),
        warn(
            "container-guessed",
            "The pods of {} have several containers that could be the service. The container with the largest request may grow, but never shrinks. To name the right container, set the annotation kubectl.kubernetes.io/default-container.",
            &|binding| has(binding, |it| it.main_is_guessed),
        ),
        warn(
            "best-effort",
            "The pods of {} request nothing. Adding a request would change their QoS class and needs a rollout, so a patch adds none and removes no pods. Add the planned request by hand.",
            &|binding| has(binding, |it| it.best_effort),
        ),
    ]
    .into_iter()
    .flatten()
    .chain(fixed)
    .collect()
}
