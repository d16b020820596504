//! Kubernetes' rules for patches, pods, budgets and quotas, in whole millicores.

use serde_json::{Value, json};

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn millis(value: &Value) -> Option<u64> {
    Some(value.as_str()?.strip_suffix('m').unwrap().parse().unwrap())
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let is_it = |it: &&Value| it["kind"] == kind && it["metadata"]["name"] == name;
    objects.iter().find(is_it).unwrap_or(&Value::Null)
}

/// A strategic merge. In a custom resource, every list is replaced.
pub fn merged(objects: &[Value], patches: &[Value]) -> Vec<Value> {
    fn merge(target: &mut Value, patch: &Value, by_name: bool) {
        let Some(fields) = patch.as_object() else { return *target = patch.clone() };
        for (key, value) in fields {
            if !["containers", "initContainers"].contains(&key.as_str()) || !by_name {
                merge(&mut target[key], value, by_name);
                continue;
            }
            for container in list(value) {
                let mut all = target[key].as_array_mut().unwrap().iter_mut();
                merge(all.find(|it| it["name"] == container["name"]).unwrap(), container, by_name);
            }
        }
    }
    let mut objects = objects.to_vec();
    for patch in patches {
        let identity = |it: &Value| {
            json!([
                it["apiVersion"],
                it["kind"],
                it["metadata"]["name"],
                it["metadata"]["namespace"]
            ])
        };
        let target = objects.iter_mut().find(|it| identity(it) == identity(patch)).unwrap();
        merge(target, patch, patch["kind"] != "Rollout");
    }
    objects
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Cpu {
    pub request: Option<u64>,
    pub limit: Option<u64>,
    /// Memory is either unset, or requested and limited alike.
    has_memory: bool,
}

#[derive(PartialEq)]
pub struct Pod {
    /// The main one first, and then the sidecars.
    running: Vec<Cpu>,
    init: Option<Cpu>,
    own: Cpu,
    overhead: u64,
    range: Value,
}

impl Pod {
    fn admitted(spec: &Value, objects: &[Value]) -> Self {
        let range = find(objects, "LimitRange", "range")["spec"]["limits"][0].clone();
        let stated = |it: &Value| Cpu {
            request: millis(&it["requests"]["cpu"]),
            limit: millis(&it["limits"]["cpu"]),
            has_memory: it["limits"]["memory"].is_string(),
        };
        let container = |it: &Value| {
            let own = stated(&it["resources"]);
            let request = own.request.or(own.limit).or(millis(&range["defaultRequest"]["cpu"]));
            Cpu { request, limit: own.limit.or(millis(&range["default"]["cpu"])), ..own }
        };
        let (native, init): (Vec<&Value>, Vec<&Value>) =
            list(&spec["initContainers"]).iter().partition(|it| it["restartPolicy"] == "Always");
        let class =
            find(objects, "RuntimeClass", spec["runtimeClassName"].as_str().unwrap_or_default());
        Self {
            running: list(&spec["containers"]).iter().chain(native).map(container).collect(),
            init: init.first().copied().map(container),
            own: stated(&spec["resources"]),
            overhead: millis(&class["overhead"]["podFixed"]["cpu"]).unwrap_or(0),
            range,
        }
    }

    pub fn main(&self) -> Cpu {
        self.running[0]
    }

    /// The one init container runs before any sidecar.
    fn of_containers(&self, amount: fn(&Cpu) -> Option<u64>) -> u64 {
        let running = self.running.iter().filter_map(amount).sum::<u64>();
        running.max(self.init.as_ref().and_then(amount).unwrap_or(0))
    }

    fn charged(&self, amount: fn(&Cpu) -> Option<u64>) -> u64 {
        amount(&self.own).unwrap_or(self.of_containers(amount)) + self.overhead
    }

    /// What the main container can count on.
    pub fn share(&self) -> u64 {
        let sidecars: u64 = self.running[1..].iter().filter_map(|it| it.request).sum();
        let reserved =
            self.own.request.map(|it| it - sidecars).or(self.main().request).unwrap_or(0);
        reserved.min(self.main().limit.unwrap_or(reserved))
    }

    /// Whether every container has a limit, or else a request.
    pub fn states_all(&self, limits: bool) -> bool {
        self.running.iter().all(|it| if limits { it.limit } else { it.request }.is_some())
    }

    pub fn qos(&self) -> &'static str {
        let own = [self.own];
        let containers = Vec::from_iter(self.running.iter().chain(&self.init).copied());
        let all = if self.own == Cpu::default() { containers.as_slice() } else { &own };
        if all.iter().all(|it| *it == Cpu::default()) {
            "BestEffort"
        } else if all.iter().all(|it| it.has_memory && it.limit.is_some() && it.request == it.limit)
        {
            "Guaranteed"
        } else {
            "Burstable"
        }
    }

    pub fn admission(&self) -> Result<(), &'static str> {
        let bound = |field: &str| millis(&self.range[field]["cpu"]);
        let is_over =
            |amount: Option<u64>, most: Option<u64>| amount.zip(most).is_some_and(|(a, b)| a > b);
        let ratio = self.range["maxLimitRequestRatio"]["cpu"].as_u64();
        for it in self.running.iter().chain(&self.init) {
            let faults = [
                (is_over(it.request, it.limit), "a request is over its limit"),
                (is_over(it.limit, self.own.limit), "a limit is over the pod's"),
                (is_over(bound("min"), it.request), "a request is under the LimitRange"),
                (is_over(it.limit, bound("max")), "a limit is over the LimitRange"),
                (
                    is_over(it.limit, it.request.zip(ratio).map(|(a, b)| a * b)),
                    "a ratio is too high",
                ),
            ];
            faults
                .iter()
                .try_for_each(|(is_so, fault)| if *is_so { Err(*fault) } else { Ok(()) })?;
        }
        let requested = Some(self.of_containers(|it| it.request));
        match is_over(requested, self.own.request) || is_over(self.own.request, self.own.limit) {
            true => Err("the pod's own resources do not hold its containers"),
            false => Ok(()),
        }
    }
}

/// One service's pods, whichever objects state them.
pub struct Running {
    pub pod: Pod,
    pub stated_replicas: Option<u64>,
    /// The replicas of the Deployment that only holds a Rollout's template.
    pub holder_replicas: Option<u64>,
    /// Its minimum and maximum.
    pub hpa: Option<[u64; 2]>,
    budget: Value,
    surge: Value,
    is_singleton: bool,
}

fn count(amount: &Value, replicas: u64) -> u64 {
    let percent = amount.as_str().map(|it| it.trim_end_matches('%').parse::<u64>().unwrap());
    percent.map_or_else(|| amount.as_u64().unwrap(), |it| (it * replicas).div_ceil(100))
}

impl Running {
    pub fn find(objects: &[Value], name: &str) -> Self {
        let [rollout, set, deployment] =
            ["Rollout", "StatefulSet", "Deployment"].map(|kind| &find(objects, kind, name)["spec"]);
        let runner = [rollout, set, deployment].into_iter().find(|it| !it.is_null()).unwrap();
        let holder = if runner["workloadRef"].is_null() { runner } else { deployment };
        let hpa = &find(objects, "HorizontalPodAutoscaler", name)["spec"];
        let surge = runner["strategy"]["rollingUpdate"].get("maxSurge").cloned();
        Self {
            pod: Pod::admitted(&holder["template"]["spec"], objects),
            stated_replicas: runner["replicas"].as_u64(),
            holder_replicas: deployment["replicas"].as_u64().filter(|_| !rollout.is_null()),
            hpa: hpa["maxReplicas"]
                .as_u64()
                .map(|most| [hpa["minReplicas"].as_u64().unwrap(), most]),
            budget: find(objects, "PodDisruptionBudget", name)["spec"].clone(),
            surge: surge.unwrap_or(if set.is_null() { json!("25%") } else { json!(0) }),
            is_singleton: !set.is_null()
                && hpa.is_null()
                && set["replicas"].as_u64().unwrap_or(1) == 1,
        }
    }

    /// The fewest that may run.
    fn replicas(&self) -> u64 {
        self.hpa.map_or(self.stated_replicas.unwrap_or(1), |it| it[0])
    }

    fn allows_eviction(&self, replicas: u64) -> bool {
        match (self.budget.get("minAvailable"), self.budget.get("maxUnavailable")) {
            (Some(least), _) => replicas > count(least, replicas),
            (_, most) => most.is_none_or(|it| count(it, replicas) > 0),
        }
    }

    pub fn is_drainable(&self) -> bool {
        self.allows_eviction(self.replicas())
    }

    pub fn could_be_drainable(&self) -> bool {
        !self.is_singleton && self.allows_eviction(self.hpa.map_or(1000, |it| it[1]))
    }

    /// By the name of each amount in a quota.
    pub fn charge(&self, is_rolling: bool) -> [(&'static str, u64); 3] {
        let pods =
            self.replicas() + if is_rolling { count(&self.surge, self.replicas()) } else { 0 };
        let cpu = |amount| pods * self.pod.charged(amount);
        [("requests.cpu", cpu(|it| it.request)), ("limits.cpu", cpu(|it| it.limit)), ("pods", pods)]
    }
}

/// With a rollout's surge for each workload whose pods changed.
pub fn quota_excess(before: &[Value], after: &[Value]) -> Option<String> {
    let charges = ["web", "api"].map(|name| {
        let new = Running::find(after, name);
        new.charge(new.pod != Running::find(before, name).pod)
    });
    let hard = &find(after, "ResourceQuota", "quota")["spec"]["hard"];
    charges[0].iter().zip(&charges[1]).find_map(|((name, web), (_, api))| {
        let most = hard[name].as_u64().or_else(|| millis(&hard[name]))?;
        (web + api > most).then(|| format!("{name} needs {} of {most}", web + api))
    })
}
