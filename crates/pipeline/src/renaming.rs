//! A mesh's metrics and some usage files name workloads, where traces name services. This renames
//! each workload to its service, and adds up the figures of a service's versions.

use std::collections::BTreeMap;

use tailfit_core::matching::{Matcher, pod_owners};
use tailfit_core::naming::is_match;
use tailfit_core::{Cores, Peak, Period, Pods, Rps, Service, Traffic, Usage};

/// The service of each workload, by their names.
pub struct Renaming(BTreeMap<String, String>);

impl Renaming {
    pub fn new(services: &[Service], matcher: Matcher<'_>) -> Self {
        // A mistake in the pairs is reported later, when the services are bound.
        let matched = matcher.services(services).unwrap_or_default();
        let mut candidates: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
        for (id, service) in services.iter().enumerate() {
            let own = matched.get(id).into_iter().flatten().map(|at| &matcher.workloads[*at]);
            for name in own.flat_map(pod_owners).chain(&service.workloads) {
                candidates.entry(name).or_default().push(&service.name);
            }
        }
        let is_a_service = |name: &str| services.iter().any(|it| is_match(&it.name, name));
        let unambiguous = |(name, services): (&String, Vec<&String>)| {
            let first = *services.first()?;
            let is_clear = services.iter().all(|it| *it == first);
            let is_own = is_match(first, name.as_str());
            (is_clear && (is_own || !is_a_service(name))).then(|| (name.clone(), first.clone()))
        };
        Self(candidates.into_iter().filter_map(unambiguous).collect())
    }

    fn name(&self, name: &str) -> String {
        self.0.get(name).map_or(name, String::as_str).to_owned()
    }

    fn merge<T>(&self, values: &mut BTreeMap<String, T>, join: impl Fn(T, T) -> T) {
        for (name, value) in std::mem::take(values) {
            let name = self.name(&name);
            let joined = match values.remove(&name) {
                Some(other) => join(other, value),
                None => value,
            };
            values.insert(name, joined);
        }
    }

    pub fn traffic(&self, traffic: &mut Traffic) {
        self.period(&mut traffic.whole);
        traffic.steady.iter_mut().for_each(|it| self.period(it));
        self.merge(&mut traffic.throttled, f64::max);
        self.merge(&mut traffic.steady_throttled, f64::max);
        self.merge(&mut traffic.cost_drift, f64::max);
        // Each version's levels still show what its calls and its pods cost.
        self.merge(&mut traffic.cpu, |a, b| [a, b].concat());
        self.merge(&mut traffic.running, Pods::pooled);
        // The versions may peak at different times, so their sum errs on the high side.
        self.merge(&mut traffic.peaks, |a, b| Peak { rps: a.rps + b.rps, ..a });
    }

    fn period(&self, period: &mut Period) {
        let routes = period.routes.iter_mut().chain(&mut period.ingress);
        routes.for_each(|route| route.service = self.name(&route.service));
        // A version that came later has fewer steps, so they are paired from the end.
        self.merge(&mut period.rates, |a, b| {
            let (mut longer, shorter) = if a.len() < b.len() { (b, a) } else { (a, b) };
            longer.iter_mut().rev().zip(shorter.iter().rev()).for_each(|(sum, rate)| *sum += *rate);
            longer
        });
    }

    pub fn usage(&self, rows: Vec<Usage>) -> Vec<Usage> {
        let mut by_name = BTreeMap::from_iter(rows.into_iter().map(|it| (it.service.clone(), it)));
        self.merge(&mut by_name, |a, b| {
            let rates = a.rps.zip(b.rps).filter(|(a, b)| *a + *b > Rps::ZERO);
            let share = rates.map(|(a, b)| b / (a + b));
            let mean = share.map(|it| a.cpu_per_call * (1.0 - it) + b.cpu_per_call * it);
            Usage {
                cpu_per_call: mean.unwrap_or(a.cpu_per_call.max(b.cpu_per_call)),
                rps: rates.map(|(a, b)| a + b),
                warm_up: a.warm_up.or(b.warm_up),
                idle: a.idle.into_iter().chain(b.idle).reduce(Cores::max),
                ..a
            }
        });
        by_name.into_iter().map(|(service, row)| Usage { service, ..row }).collect()
    }
}
