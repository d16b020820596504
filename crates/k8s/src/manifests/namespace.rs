//! What admission adds to a pod: the defaults of LimitRanges, Istio's proxy and runtime overhead.

use k8s_openapi::api::core::v1::{
    LimitRange, LimitRangeItem, Namespace, PodSpec, ResourceRequirements,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use tailfit_core::{Cores, CpuRange, Mebibytes, MemoryRange};

use super::fields::{ResourceList, check_quantities, entry, may_share_namespace};
use crate::quantity::amount;

/// The objects that change or bound a pod when it is admitted.
#[derive(Default)]
pub struct Policies {
    pub limit_ranges: Vec<LimitRange>,
    pub namespaces: Vec<Namespace>,
    pub runtime_classes: Vec<RuntimeClass>,
}

impl Policies {
    /// Fails unless every amount in `range` is a quantity.
    pub fn add_limit_range(&mut self, range: LimitRange) -> Result<(), String> {
        for item in range.spec.iter().flat_map(|spec| &spec.limits) {
            let LimitRangeItem { min, max, default, default_request, .. } = item;
            let lists = [min, max, default, default_request, &item.max_limit_request_ratio];
            lists.into_iter().try_for_each(check_quantities)?;
        }
        self.limit_ranges.push(range);
        Ok(())
    }

    fn limits(&self, namespace: &Option<String>) -> impl Iterator<Item = &LimitRangeItem> {
        let ranges = self.limit_ranges.iter();
        let own = ranges.filter(|it| may_share_namespace(&it.metadata.namespace, namespace));
        own.flat_map(|range| &range.spec).flat_map(|spec| &spec.limits)
    }

    pub fn cpu_ranges(&self, namespace: &Option<String>) -> Vec<CpuRange> {
        let cpu = |list: &ResourceList| amount(entry(list, "cpu")?);
        let range = |item: &LimitRangeItem| CpuRange {
            is_for_pod: item.type_ == "Pod",
            min: cpu(&item.min).map(Cores),
            max: cpu(&item.max).map(Cores),
            max_ratio: cpu(&item.max_limit_request_ratio),
        };
        self.limits(namespace).map(range).filter(|it| *it != CpuRange::default()).collect()
    }

    pub fn memory_ranges(&self, namespace: &Option<String>) -> Vec<MemoryRange> {
        let memory = |list: &ResourceList| amount(entry(list, "memory")?);
        let range = |item: &LimitRangeItem| MemoryRange {
            is_for_pod: item.type_ == "Pod",
            min: memory(&item.min).map(Mebibytes::from_bytes),
            max: memory(&item.max).map(Mebibytes::from_bytes),
            max_ratio: memory(&item.max_limit_request_ratio),
        };
        self.limits(namespace).map(range).filter(|it| *it != MemoryRange::default()).collect()
    }

    /// The `resources` of a container that states none. The API server fills in a LimitRange's
    /// missing defaults from its bounds.
    pub fn default_resources(&self, namespace: &Option<String>) -> ResourceRequirements {
        // The first value that is found for a resource wins.
        let fill = |defaults: &mut ResourceList, lists: &[&ResourceList]| {
            for (name, quantity) in lists.iter().copied().flatten().flatten() {
                defaults.get_or_insert_default().entry(name.clone()).or_insert(quantity.clone());
            }
        };
        let mut defaults = ResourceRequirements::default();
        for item in self.limits(namespace).filter(|item| item.type_ == "Container") {
            let LimitRangeItem { min, max, default, default_request, .. } = item;
            fill(&mut defaults.limits, &[default, max]);
            fill(&mut defaults.requests, &[default_request, default, max, min]);
        }
        defaults
    }

    /// Whether the namespace's labels tell Istio to add a proxy to each pod.
    pub fn injects_istio(&self, namespace: &Option<String>) -> bool {
        self.namespaces.iter().any(|Namespace { metadata, .. }| {
            let has_revision = entry(&metadata.labels, "istio.io/rev").is_some();
            (namespace.is_none() || metadata.name == *namespace)
                && entry(&metadata.labels, "istio-injection")
                    .map_or(has_revision, |it| it == "enabled")
        })
    }

    /// What the pod costs beyond its containers.
    pub fn overhead(&self, pod: &PodSpec) -> ResourceList {
        let name = &pod.runtime_class_name;
        match self.runtime_classes.iter().find(|it| name.is_some() && it.metadata.name == *name) {
            Some(class) => class.overhead.as_ref()?.pod_fixed.clone(),
            None => pod.overhead.clone(),
        }
    }
}
