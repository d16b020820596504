//! The traffic file: rates, latency and throttling, as fetched from metrics.

use std::iter::repeat;

use tailfit_core::{
    CpuLevel, MAX_POD_CPU, MAX_REPLICAS, Millis, Nodes, Period, Pods, Rps, Traffic, version,
};

use crate::Source;
use crate::error::{Fault, InputError};

/// Reads a traffic file.
pub fn read_traffic(source: &Source) -> Result<Traffic, InputError> {
    source.parse_text(|text| {
        let outline: serde_json::Value =
            serde_json::from_str(text).map_err(|error| Fault::json(error, 0))?;
        version::check(outline["version"].as_u64(), Traffic::VERSION).map_err(Fault::new)?;
        if !outline["version"].is_u64() || outline.get("whole").is_none() {
            return Err(Fault::new("is not a traffic file, such as --save-inputs writes"));
        }
        let traffic: Traffic = serde_json::from_str(text).map_err(|error| Fault::json(error, 0))?;
        check_period("whole", &traffic.whole)?;
        traffic.steady.iter().try_for_each(|steady| check_period("steady", steady))?;
        if let Some((name, _)) = traffic.cpu.iter().find(|it| !it.1.iter().all(is_possible_level)) {
            return Err(Fault::at(format!("cpu.{name}"), "an amount is negative or huge"));
        }
        if let Some((name, _)) = traffic.cost_drift.iter().find(|it| !(0.0..=1e3).contains(it.1)) {
            return Err(Fault::at(format!("cost_drift.{name}"), "it is negative or huge"));
        }
        let are_possible = |it: Nodes| {
            let counts = [it.cores, it.count.unwrap_or(1)];
            (0.0..=1.0).contains(&it.load)
                && counts.iter().all(|it| (1..=Nodes::MOST_CORES).contains(it))
        };
        if !traffic.nodes.is_none_or(are_possible) {
            let most = Nodes::MOST_CORES;
            let cause = format!("load must be from 0 to 1, and cores and count from 1 to {most}");
            return Err(Fault::at("nodes", cause));
        }
        match traffic.running.iter().find(|(_, pods)| !is_possible(pods)) {
            Some((name, _)) => {
                Err(Fault::at(format!("running.{name}"), "replicas or CPU out of range"))
            }
            None => Ok(traffic),
        }
    })
}

fn is_possible(pods: &Pods) -> bool {
    pods.replicas <= MAX_REPLICAS
        && (0.0..=MAX_POD_CPU).contains(&pods.request.0)
        && pods.limit.is_none_or(|limit| (0.001..=MAX_POD_CPU).contains(&limit.0))
}

fn is_possible_level(level: &CpuLevel) -> bool {
    [level.rps.0, level.pods, level.cores.0].iter().all(|it| (0.0..=1e9).contains(it))
}

fn check_period(name: &str, period: &Period) -> Result<(), Fault> {
    let is_rate = |rate: &Rps| (0.0..=1e9).contains(&rate.0);
    if period.seconds < 0.0 {
        return Err(Fault::at(format!("{name}.seconds"), "it is negative"));
    }
    if let Some((service, _)) = period.rates.iter().find(|(_, rates)| !rates.iter().all(is_rate)) {
        return Err(Fault::at(format!("{name}.rates.{service}"), "a rate is negative or huge"));
    }
    let lists = [("routes", &period.routes), ("ingress", &period.ingress)].into_iter();
    for (key, (index, route)) in lists.flat_map(|it| repeat(it.0).zip(it.1.iter().enumerate())) {
        let fault = |cause| Err(Fault::at(format!("{name}.{key}[{index}]"), cause));
        if !is_rate(&route.rps) || !is_rate(&route.failed_rps) {
            return fault("a rate is negative or huge");
        }
        let mut below = (Millis::ZERO, 0.0);
        for &(bound, share) in &route.latency.0 {
            if bound <= below.0 || !(below.1..=1.0).contains(&share) {
                return fault("latency's bounds must rise, and its shares must rise to at most 1");
            }
            below = (bound, share);
        }
    }
    Ok(())
}
