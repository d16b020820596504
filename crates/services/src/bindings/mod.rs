//! What runs today, and what a plan may change about it.

mod binding;
mod policy;
mod warnings;

use tailfit_core::matching::{MatchError, Matcher};
use tailfit_core::naming::best_match;
use tailfit_core::{
    Allocation, App, Autoscaler, AutoscalerKind, Container, Cores, Deployed, Language, Millis,
    Pods, Rps, ServiceId, Usage, Warning,
};

use crate::{Limits, System};
pub use binding::Binding;
pub use policy::{HOURS_IN_MONTH, Policy};

/// No burst is counted past this, since locks may keep a runtime from using more.
const MOST_BURST: Cores = Cores(4.0);

const SEVERAL_VERSIONS: &str =
    "it runs in several versions, and one of them is autoscaled or has a fixed size";

/// The workload and limits of each service, by id. A service that matches no workload has `None`.
#[derive(Clone, Debug)]
pub struct Bindings {
    /// The services.
    pub services: Vec<Option<Binding>>,
    /// What did not match, and what a patch cannot do.
    pub warnings: Vec<Warning>,
}

impl Bindings {
    /// `workloads` is `None` without manifests. `pairs` gives workloads to services by hand.
    pub fn new(
        app: &App,
        usage: &[Option<Usage>],
        workloads: Option<&[Deployed]>,
        pairs: &[(String, String)],
        policy: &Policy,
    ) -> Result<Self, MatchError> {
        let matcher = workloads.map(|workloads| Matcher { workloads, pairs });
        let matched = matcher.map(|it| it.checked(&app.services)).transpose()?;
        let cpu = app.cpu_per_request();
        let binding = |id: ServiceId| {
            let usage = usage.get(id).and_then(Option::as_ref);
            let unmeasured = usage.is_none() && cpu[id] == Millis::ZERO;
            let Some((workloads, matched)) = workloads.zip(matched.as_ref()) else {
                return Some(Binding::new(None, usage, unmeasured, policy));
            };
            let mut versions = Vec::from_iter(matched[id].iter().map(|at| &workloads[*at]));
            versions.sort_by_key(|it| std::cmp::Reverse(it.replicas));
            let (largest, others) = versions.split_first()?;
            let mut binding = Binding::new(Some(largest), usage, unmeasured, policy);
            others.iter().filter(|it| it.replicas > 0).for_each(|it| binding.add_version(it));
            Some(binding)
        };
        let services: Vec<Option<Binding>> = (0..app.services.len()).map(binding).collect();
        Ok(Self { warnings: warnings::of(app, &services), services })
    }

    /// Records how many pods of each service were seen running.
    pub fn note_running(&mut self, running: &[u32]) {
        let services = self.services.iter_mut().zip(running);
        services
            .for_each(|(binding, pods)| binding.iter_mut().for_each(|it| it.note_running(*pods)));
    }

    /// Keeps one workload for each service, since the controller scales only one. Of several versions, it
    /// keeps the one with the service's own name. If no version has that name, the service is not controlled.
    pub fn keep_to_one_version(&mut self, app: &App, usage: &[Option<Usage>], policy: &Policy) {
        for ((slot, service), usage) in self.services.iter_mut().zip(&app.services).zip(usage) {
            let Some(binding) = slot.as_ref().filter(|it| !it.other_versions.is_empty()) else {
                continue;
            };
            let versions = Vec::from_iter(binding.workloads());
            let named =
                best_match(&service.name, versions.iter().map(|it| it.name.as_str()).enumerate());
            *slot = named.map(|at| {
                Binding::new(Some(versions[at]), usage.as_ref(), binding.unmeasured, policy)
            });
        }
        self.warnings = warnings::of(app, &self.services);
    }

    /// Removes the services that a patch must not change, and returns a warning for each.
    pub fn keep_to_patchable(&mut self, app: &App) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for (slot, service) in self.services.iter_mut().zip(&app.services) {
            let Some(binding @ Binding { workload: Some(workload), .. }) = &*slot else { continue };
            let is_free =
                |it: &Deployed| it.autoscaler.is_none() && it.why_size_is_fixed().is_none();
            let (code, why) = match &workload.controller {
                _ if binding.today.replicas == 0 => {
                    ("scaled-to-zero", "its manifest runs no pods".into())
                }
                Some(kind) => (
                    "controller-owned",
                    format!("a {kind} writes its {}, and would undo a patch", workload.kind),
                ),
                None if binding.other_versions.is_empty() || binding.workloads().all(is_free) => {
                    continue;
                }
                None => ("several-versions", SEVERAL_VERSIONS.into()),
            };
            let name = &service.name;
            let message =
                format!("{name} is not resized, because {why}. It is modelled as in the traces.");
            warnings.push(Warning::new(code, message));
            *slot = None;
        }
        warnings
    }

    /// These bindings as if every service had an HPA. A new HPA gets the service's own bounds on replicas.
    pub fn all_autoscaled(&self) -> Self {
        let mut bindings = self.clone();
        let services = bindings.services.iter_mut().flatten();
        for binding in services.filter(|it| it.patched_hpa().is_none()) {
            let main = Container { request: Some(binding.today.request), ..Container::default() };
            let new = Deployed { api_version: "apps/v1".into(), main, ..Deployed::default() };
            let workload = binding.workload.get_or_insert(new);
            // The quotas were not written with this HPA in mind.
            (workload.best_effort, workload.quotas) = (false, Vec::new());
            workload.autoscaler = Some(Autoscaler {
                name: workload.name.clone(),
                api_version: "autoscaling/v2".into(),
                kind: AutoscalerKind::HpaV2,
                min_replicas: binding.limits.min_replicas,
                max_replicas: binding.limits.max_replicas,
                replica_ceiling: u32::MAX,
                cpu_target: None,
                stated_cpu_target: None,
                behavior: None,
                cpu_metrics: Vec::new(),
                other_metrics: Vec::new(),
                counts_sidecars: false,
                scales_on_sidecars: Vec::new(),
                scales_on_memory: false,
            });
            (binding.limits, binding.has_other_owner) = (binding.limits.autoscaled(), false);
            binding.other_versions.clear();
        }
        bindings
    }

    /// Lets the sizes of `app` count on bursting, wherever today's pods may burst.
    pub fn count_on_bursts(&self, app: &mut App) {
        let free = app.nodes.map(|it| Cores((it.size() - it.taken()).0.ceil()));
        for (service, binding) in app.services.iter_mut().zip(&self.services) {
            let binding = binding.as_ref().filter(|it| it.may_count_on_bursts());
            service.burstable = binding.map(|it| Pods { replicas: 1, ..it.today });
            let is_parallel = service.runtime.language.is_some_and(Language::is_parallel);
            let usable = service.usable_cores().or(is_parallel.then_some(MOST_BURST));
            let counted = usable.zip(free).map(|(usable, free)| usable.min(free).min(MOST_BURST));
            service.burst_cores = counted.filter(|it| binding.is_some() && *it > Cores(1.0));
        }
    }

    /// The limits of each service.
    pub fn limits(&self) -> Vec<Option<Limits>> {
        self.services.iter().map(|binding| binding.as_ref().map(|binding| binding.limits)).collect()
    }

    /// Today's pods, with their real requests and limits.
    pub fn today(&self) -> Allocation {
        Allocation(self.services.iter().map(|it| it.as_ref().map(|it| it.today)).collect())
    }

    /// Today's pods, once the HPAs that scale on CPU have settled at `rate`.
    pub fn today_under(&self, system: &System, rate: Rps) -> Allocation {
        let settled = |(id, binding): (usize, &Option<Binding>)| {
            let Binding { workload, today, .. } = binding.as_ref()?;
            let hpa = workload.as_ref().and_then(|it| it.autoscaler.as_ref());
            let hpa = hpa.filter(|_| today.request > Cores::ZERO);
            let Some((hpa, target)) = hpa.and_then(|it| Some((it, it.cpu_target?))) else {
                return Some(*today);
            };
            let for_requests = today.request * target - system.app.services[id].idle;
            let wanted = (system.load(id, rate) / for_requests.max(Cores(1e-9))).ceil();
            let replicas = wanted.clamp(hpa.min_replicas.into(), hpa.max_replicas.into()) as u32;
            Some(Pods { replicas, ..*today })
        };
        Allocation(self.services.iter().enumerate().map(settled).collect())
    }
}
