//! What a namespace adds to its pods, and the bounds that it puts on them.

use serde_json::{Value, json};
use tailfit_core::{Cores, CpuRange, Mebibytes, Quota, Resources};

use super::disruption::satisfies;
use super::{Stated, list, may_share_namespace, quantity_of, text};

/// The objects that decide what a pod is admitted as.
#[derive(Default)]
pub(super) struct Policies {
    pub limit_ranges: Vec<Value>,
    pub quotas: Vec<Value>,
    pub namespaces: Vec<Value>,
    pub runtime_classes: Vec<Value>,
}

/// Fails unless every amount in a LimitRange or a ResourceQuota is a quantity.
pub(super) fn checked(object: &Value) -> Result<Value, String> {
    let spec = &object["spec"];
    let ranges =
        list(&spec["limits"]).iter().filter_map(Value::as_object).flat_map(|it| it.values());
    let mut amounts = ranges.chain([&spec["hard"]]).filter_map(Value::as_object).flatten();
    match amounts.find(|(_, amount)| !amount.is_null() && quantity_of(amount).is_none()) {
        Some((name, amount)) => Err(format!("{name} is {amount}, not a quantity")),
        None => Ok(object.clone()),
    }
}

impl Policies {
    /// The entries of the LimitRanges that may hold for `object`.
    fn range_entries<'a>(&'a self, object: &'a Value) -> impl Iterator<Item = &'a Value> {
        let namespace = |it: &'a Value| it["metadata"]["namespace"].as_str();
        let holds = move |it: &&'a Value| {
            namespace(it).zip(namespace(object)).is_none_or(|(own, other)| own == other)
        };
        self.limit_ranges.iter().filter(holds).flat_map(|it| list(&it["spec"]["limits"]))
    }

    pub fn ranges(&self, object: &Value) -> Vec<CpuRange> {
        let range = |entry: &Value| {
            let cpu = |field: &str| quantity_of(&entry[field]["cpu"]);
            CpuRange {
                is_for_pod: entry["type"] == "Pod",
                min: cpu("min").map(Cores),
                max: cpu("max").map(Cores),
                max_ratio: cpu("maxLimitRequestRatio"),
            }
        };
        self.range_entries(object).map(range).filter(|it| *it != CpuRange::default()).collect()
    }

    /// The `resources` of a container that states none. The API server fills in a LimitRange's
    /// missing defaults from its bounds.
    pub fn defaults(&self, object: &Value) -> Value {
        let first = |fields: &[&str], resource: &str| {
            let mut entries = self.range_entries(object).filter(|it| it["type"] == "Container");
            entries.find_map(|it| fields.iter().find_map(|field| it[field].get(resource)))
        };
        let section = |fields: &[&str]| json!({"cpu": first(fields, "cpu"), "memory": first(fields, "memory")});
        json!({
            "limits": section(&["default", "max"]),
            "requests": section(&["defaultRequest", "default", "max", "min"]),
        })
    }

    /// Whether the labels of its namespace tell Istio to add a proxy to each pod of `object`.
    pub fn injects_istio(&self, object: &Value) -> bool {
        let own = &object["metadata"]["namespace"];
        let mut namespaces = self.namespaces.iter().map(|it| &it["metadata"]);
        namespaces.any(|it| {
            let injection = &it["labels"]["istio-injection"];
            let has_revision = injection.is_null() && it["labels"]["istio.io/rev"].is_string();
            (own.is_null() || it["name"] == *own) && (injection == "enabled" || has_revision)
        })
    }

    /// What the pod with this spec costs beyond its containers.
    pub fn overhead<'a>(&'a self, pod: &'a Value) -> &'a Value {
        let class = pod["runtimeClassName"]
            .as_str()
            .and_then(|name| self.runtime_classes.iter().find(|it| it["metadata"]["name"] == name));
        class.map_or(&pod["overhead"], |it| &it["overhead"]["podFixed"])
    }

    /// Records each quota on the workloads that it covers. `others` count towards it too.
    pub fn charge(&self, workloads: &mut [Stated], others: &[Stated]) {
        for object in &self.quotas {
            let namespace = text(&object["metadata"]["namespace"]);
            let covers = |it: &Stated| {
                may_share_namespace(&namespace, &it.workload) && is_in_scope(&object["spec"], it)
            };
            let covered = workloads.iter().chain(others).filter(|it| covers(it));
            let stated: Resources =
                covered.map(|it| it.workload.pod_resources() * it.workload.replicas.into()).sum();
            let quota = Quota {
                name: text(&object["metadata"]["name"]).unwrap_or_default(),
                namespace: namespace.clone(),
                hard: amounts(&object["spec"]["hard"], f64::INFINITY),
                used: stated.max(amounts(&object["status"]["used"], 0.0)),
            };
            let covered = workloads.iter_mut().filter(|it| covers(it));
            covered.for_each(|it| it.workload.quotas.push(quota.clone()));
        }
    }
}

fn amounts(values: &Value, absent: f64) -> Resources {
    let least = |keys: &[&str]| {
        keys.iter().filter_map(|key| quantity_of(&values[key])).reduce(f64::min).unwrap_or(absent)
    };
    Resources {
        cpu: Cores(least(&["cpu", "requests.cpu"])),
        cpu_limit: Cores(least(&["limits.cpu"])),
        memory: Mebibytes::from_bytes(least(&["memory", "requests.memory"])),
        memory_limit: Mebibytes::from_bytes(least(&["limits.memory"])),
        pods: least(&["pods", "count/pods"]),
    }
}

fn is_in_scope(quota: &Value, it: &Stated) -> bool {
    let has = |scope: &Value| match scope.as_str() {
        Some("BestEffort") => it.workload.best_effort,
        Some("NotBestEffort") => !it.workload.best_effort,
        Some("PriorityClass") => it.priority_class.is_some(),
        Some("NotTerminating") => true,
        _ => false,
    };
    let holds = |expression: &Value| match expression["scopeName"] == "PriorityClass" {
        true => satisfies(expression, it.priority_class.as_ref()),
        false => has(&expression["scopeName"]),
    };
    list(&quota["scopes"]).iter().all(has)
        && list(&quota["scopeSelector"]["matchExpressions"]).iter().all(holds)
}
