//! What a container's command, environment and probes say about how it runs and starts.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Probe};
use tailfit_core::{Command, Heap, Millis, Probes};

/// Kubernetes' defaults for a probe.
const PERIOD_SECONDS: i32 = 10;
const TIMEOUT_SECONDS: i32 = 1;
const FAILURE_THRESHOLD: i32 = 3;

fn arguments(container: &Container) -> Vec<&str> {
    container.command.iter().chain(&container.args).flatten().map(String::as_str).collect()
}

fn environment(container: &Container) -> BTreeMap<&str, &str> {
    let variables = container.env.iter().flatten();
    variables.map(|it| (it.name.as_str(), it.value.as_deref().unwrap_or_default())).collect()
}

fn has_hidden_variables(container: &Container) -> bool {
    container.env_from.iter().flatten().next().is_some()
}

pub fn command(container: &Container) -> Command {
    Command::read(&arguments(container), &environment(container), has_hidden_variables(container))
}

pub fn heap(container: &Container) -> Heap {
    let probes = [&container.liveness_probe, &container.readiness_probe];
    let mut paths =
        probes.into_iter().filter_map(|it| it.as_ref()?.http_get.as_ref()?.path.as_ref());
    let image = container.image.as_deref().unwrap_or_default();
    match Heap::read(&arguments(container), &environment(container), image) {
        // These are the probes of Spring Boot and of Quarkus.
        Heap::Unknown if paths.any(|it| it.contains("/actuator") || it.starts_with("/q/")) => {
            Heap::FollowsLimit
        }
        Heap::Unknown
            if has_hidden_variables(container) && command(container).language.is_none() =>
        {
            Heap::Hidden
        }
        heap => heap,
    }
}

pub fn probes(container: &Container) -> Probes {
    // Kubernetes reads zero as not set.
    let stated =
        |field: Option<i32>, default| f64::from(field.filter(|it| *it > 0).unwrap_or(default));
    // The first try may come at once, so the last one comes a period sooner than their count suggests.
    let last_try = |probe: &Probe| {
        let retries = stated(probe.failure_threshold, FAILURE_THRESHOLD) - 1.0;
        stated(probe.initial_delay_seconds, 0)
            + retries * stated(probe.period_seconds, PERIOD_SECONDS)
    };
    let ends_start = container.startup_probe.as_ref().or(container.liveness_probe.as_ref());
    let repeated = container.liveness_probe.iter().chain(&container.readiness_probe);
    // The kernel answers a TCP probe, however long the queue is.
    let queued = repeated.filter(|it| it.http_get.is_some() || it.grpc.is_some());
    let timeout = queued.map(|it| stated(it.timeout_seconds, TIMEOUT_SECONDS)).reduce(f64::min);
    Probes {
        start_deadline: ends_start.map(last_try).map(Millis::from_seconds),
        timeout: timeout.map(Millis::from_seconds),
    }
}
