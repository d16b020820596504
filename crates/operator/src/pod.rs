//! One pod of a workload, and how it is resized.

use serde_json::{Value, json};
use tailfit_core::{Cores, Millis, Pods, hash};
use tailfit_inputs::{list, quantity_of};

use crate::cluster::{ApiError, Cluster, Object, POD, Verb, if_unchanged, name, text, uid};
use crate::moment;

/// Sizes are those of the container that serves requests.
#[derive(Clone, Debug)]
pub(crate) struct Pod {
    pub object: Object,
    pub container: String,
    /// In force, whatever the spec says.
    pub request: Option<Cores>,
    pub limit: Option<Cores>,
    /// The request in its spec.
    pub asked: Option<Cores>,
    pub ready_since: Option<Millis>,
}

/// Why a resize that was accepted is not in force.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wait {
    UnderWay,
    Deferred,
    Infeasible,
}

pub(crate) fn named<'a>(items: &'a Value, key: &str, name: &str) -> &'a Value {
    list(items).iter().find(|it| it[key] == name).unwrap_or(&Value::Null)
}

fn cpu(container: &Value, section: &str) -> Option<Cores> {
    let amount = quantity_of(&container["resources"][section]["cpu"]).filter(|it| *it > 0.0)?;
    Some(Cores::from_millicores(Cores(amount).millicores().max(1)))
}

impl Pod {
    pub fn is_alive(object: &Value) -> bool {
        object["metadata"]["deletionTimestamp"].is_null()
            && !matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed")
    }

    pub fn new(object: &Object, container: &str) -> Self {
        let spec = named(&object["spec"]["containers"], "name", container);
        let status = named(&object["status"]["containerStatuses"], "name", container);
        // A container that has not started will get what its spec says.
        let is_stated = status["state"]["running"].is_object() && cpu(status, "requests").is_some();
        let in_force = if is_stated { status } else { spec };
        let ready = named(&object["status"]["conditions"], "type", "Ready");
        Self {
            object: object.clone(),
            container: container.into(),
            request: cpu(in_force, "requests"),
            limit: cpu(in_force, "limits"),
            asked: cpu(spec, "requests"),
            ready_since: moment::read(&ready["lastTransitionTime"])
                .filter(|_| ready["status"] == "True"),
        }
    }

    pub fn name(&self) -> &str {
        name(&self.object)
    }

    pub fn id(&self) -> u64 {
        hash::text(uid(&self.object))
    }

    /// Tells the pods of one template from those of another.
    pub fn revision(object: &Value) -> &str {
        let labels =
            ["pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash"];
        labels
            .iter()
            .find_map(|label| object["metadata"]["labels"][label].as_str())
            .unwrap_or_default()
    }

    pub fn restarts_to_resize(&self) -> bool {
        let spec = named(&self.object["spec"]["containers"], "name", &self.container);
        named(&spec["resizePolicy"], "resourceName", "cpu")["restartPolicy"] == "RestartContainer"
    }

    pub fn is_sized_by_vpa(&self) -> bool {
        self.object["metadata"]["annotations"].get("vpaUpdates").is_some()
    }

    pub fn wait(&self) -> Option<Wait> {
        let pending = named(&self.object["status"]["conditions"], "type", "PodResizePending");
        (self.asked != self.request).then(|| match text(&pending["reason"]) {
            "Infeasible" => Wait::Infeasible,
            "Deferred" => Wait::Deferred,
            _ => Wait::UnderWay,
        })
    }

    /// The limit keeps its ratio to the request in `template`, so the QoS class stays.
    pub fn resize(
        &self,
        cluster: &dyn Cluster,
        template: Pods,
        request: Cores,
    ) -> Result<(), ApiError> {
        // A LimitRange may have given the pod a limit that its template lacks.
        let own = Pods {
            request: self.request.unwrap_or(template.request),
            limit: self.limit,
            ..template
        };
        let basis = if template.limit.is_some() == own.limit.is_some() { template } else { own };
        let quantity = |cpu: Cores| json!({"cpu": format!("{}m", cpu.millicores())});
        let mut resources = json!({"requests": quantity(request)});
        if let Some(limit) = basis.resized(request).limit {
            resources["limits"] = quantity(limit);
        }
        let spec = json!({"containers": [{"name": self.container, "resources": resources}]});
        let path = format!("{}/resize", POD.path_of(&self.object));
        cluster.call(Verb::Strategic, &path, &if_unchanged(&self.object, spec)).map(drop)
    }
}
