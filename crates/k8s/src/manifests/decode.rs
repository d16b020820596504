//! Turns a document from a file into a typed object.
//!
//! Files are looser than the API: YAML reads `version: 1` as a number, and charts write
//! `replicas: "3"`. A wrong type in a field that tailfit does not use must not reject the file. So
//! each document is first pruned to a schema, which lists the fields that are used.
//!
//! To read another field from files, add it to its schema here.

use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::fields::replica_count;

/// Text. A number or a boolean becomes text, and anything else is dropped.
const TEXT: &str = "text";
/// A quantity or a percentage. Any value becomes text, so that its reader can report a bad one.
const AMOUNT: &str = "amount";
/// A number of replicas, which may be written as text. Anything else is an error.
const COUNT: &str = "count";
/// A number, which is rounded. Anything else is dropped.
const INTEGER: &str = "integer";
/// A whole number that is not negative, which may be written as text. Anything else is an error.
const WHOLE: &str = "whole";
/// A boolean. Anything else is dropped.
const BOOLEAN: &str = "boolean";
/// Any value, unchanged.
const ANY: &str = "any";

/// The shape of the JSON to keep. A list holds the schema of its items. The key `*` is every key.
pub type Schema = LazyLock<Value>;

static METADATA: Schema = LazyLock::new(|| {
    json!({
        "name": TEXT, "namespace": TEXT, "labels": {"*": TEXT}, "annotations": {"*": TEXT},
        "ownerReferences": [{"kind": TEXT, "name": TEXT, "controller": BOOLEAN}],
    })
});
static SELECTOR: Schema = LazyLock::new(|| {
    let expression = json!({"key": TEXT, "operator": TEXT, "values": [TEXT]});
    json!({"matchLabels": {"*": TEXT}, "matchExpressions": [expression]})
});
static TARGET: Schema = LazyLock::new(|| json!({"kind": TEXT, "name": TEXT}));

static POD_SPEC: Schema = LazyLock::new(|| {
    let resources = json!({"requests": {"*": AMOUNT}, "limits": {"*": AMOUNT}});
    let probe = json!({
        "httpGet": {"path": TEXT}, "grpc": {}, "initialDelaySeconds": WHOLE,
        "periodSeconds": WHOLE, "timeoutSeconds": WHOLE, "failureThreshold": WHOLE,
    });
    let container = json!({
        "name": TEXT, "image": TEXT, "resources": resources, "restartPolicy": TEXT,
        "ports": [{"hostPort": INTEGER}],
        "command": [TEXT], "args": [TEXT], "env": [{"name": TEXT, "value": TEXT}],
        "envFrom": [{"prefix": TEXT}],
        "livenessProbe": probe, "readinessProbe": probe, "startupProbe": probe,
    });
    let expression = json!({"key": TEXT, "operator": TEXT, "values": [TEXT]});
    let required = |rule: Value| json!({"requiredDuringSchedulingIgnoredDuringExecution": rule});
    let affinity = json!({
        "nodeAffinity": required(json!({"nodeSelectorTerms": [{"matchExpressions": [expression]}]})),
        "podAntiAffinity": required(json!([{"topologyKey": TEXT, "labelSelector": *SELECTOR}])),
    });
    let spread = json!({
        "minDomains": COUNT, "maxSkew": INTEGER, "topologyKey": TEXT, "whenUnsatisfiable": TEXT,
        "labelSelector": *SELECTOR,
    });
    json!({
        "containers": [container], "initContainers": [container], "resources": resources,
        "overhead": {"*": AMOUNT}, "runtimeClassName": TEXT, "priorityClassName": TEXT,
        "volumes": [{"persistentVolumeClaim": {}}], "affinity": affinity,
        "topologySpreadConstraints": [spread], "nodeSelector": {"*": TEXT},
        "tolerations": [{"key": TEXT, "operator": TEXT, "value": TEXT, "effect": TEXT}],
    })
});
pub static POD: Schema = LazyLock::new(|| json!({"spec": *POD_SPEC}));
pub static NODE: Schema = LazyLock::new(|| {
    json!({
        "spec": {"taints": [{"key": TEXT, "value": TEXT, "effect": TEXT}]},
        "status": {"allocatable": {"*": AMOUNT}},
    })
});
pub static WORKLOAD: Schema = LazyLock::new(|| {
    let strategy = json!({
        "type": TEXT, "rollingUpdate": {"maxSurge": AMOUNT, "maxUnavailable": AMOUNT}, "blueGreen": {},
        "canary": {"maxSurge": AMOUNT, "maxUnavailable": AMOUNT, "trafficRouting": {}},
    });
    json!({"spec": {
        "replicas": COUNT, "selector": *SELECTOR, "strategy": strategy, "workloadRef": *TARGET,
        "template": {"metadata": *METADATA, "spec": *POD_SPEC},
    }})
});
pub static HPA: Schema = LazyLock::new(|| {
    let target = json!({"averageUtilization": INTEGER, "averageValue": AMOUNT});
    let source = json!({"name": TEXT, "container": TEXT, "target": target});
    let rules = json!({
        "stabilizationWindowSeconds": WHOLE, "selectPolicy": TEXT, "tolerance": AMOUNT,
        "policies": [{"type": TEXT, "value": WHOLE, "periodSeconds": WHOLE}],
    });
    json!({"spec": {
        "scaleTargetRef": *TARGET, "minReplicas": COUNT, "maxReplicas": COUNT,
        "behavior": {"scaleUp": rules, "scaleDown": rules},
        "metrics": [{"resource": source, "containerResource": source}],
    }})
});
pub static HPA_AS_WRITTEN: Schema = LazyLock::new(
    || json!({"spec": {"metrics": [ANY], "targetCPUUtilizationPercentage": INTEGER}}),
);
pub static SCALED_OBJECT: Schema = LazyLock::new(
    || json!({"spec": {"scaleTargetRef": *TARGET, "minReplicaCount": COUNT, "maxReplicaCount": COUNT}}),
);
pub static PDB: Schema = LazyLock::new(
    || json!({"spec": {"selector": *SELECTOR, "minAvailable": AMOUNT, "maxUnavailable": AMOUNT}}),
);
pub static LIMIT_RANGE: Schema = LazyLock::new(|| {
    let amounts = json!({"*": AMOUNT});
    json!({"spec": {"limits": [{
        "type": TEXT, "min": amounts, "max": amounts, "maxLimitRequestRatio": amounts,
        "default": amounts, "defaultRequest": amounts,
    }]}})
});
pub static QUOTA: Schema = LazyLock::new(|| {
    let expression = json!({"scopeName": TEXT, "operator": TEXT, "values": [TEXT]});
    json!({
        "spec": {"hard": {"*": AMOUNT}, "scopes": [TEXT], "scopeSelector": {"matchExpressions": [expression]}},
        "status": {"used": {"*": AMOUNT}},
    })
});
pub static NAMESPACE: Schema = LazyLock::new(|| json!({}));
pub static RUNTIME_CLASS: Schema =
    LazyLock::new(|| json!({"overhead": {"podFixed": {"*": AMOUNT}}}));
pub static CANARY_OR_VPA: Schema =
    LazyLock::new(|| json!({"spec": {"targetRef": *TARGET, "updatePolicy": {"updateMode": TEXT}}}));

/// Keeps the document's metadata and the fields in `schema`. Its `apiVersion` is dropped, because
/// each type of k8s-openapi refuses all versions but one.
pub fn decode<T: DeserializeOwned>(document: &Value, schema: &Schema) -> Result<T, String> {
    let mut object = prune("", document, schema)?.unwrap_or_else(|| json!({}));
    object["metadata"] = prune("", &document["metadata"], &METADATA)?.unwrap_or_else(|| json!({}));
    if object["spec"].is_null() {
        object["spec"] = json!({});
    }
    serde_json::from_value(object).map_err(|error| error.to_string())
}

/// `None` if the field is to be dropped.
fn prune(field: &str, value: &Value, schema: &Value) -> Result<Option<Value>, String> {
    let text = || value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(match (schema, value) {
        (Value::Object(schemas), Value::Object(fields)) => {
            let mut kept = Map::new();
            for (name, value) in fields {
                let Some(schema) = schemas.get(name).or(schemas.get("*")) else { continue };
                kept.extend(prune(name, value, schema)?.map(|value| (name.clone(), value)));
            }
            Some(kept.into())
        }
        (Value::Array(_), Value::Array(items)) => {
            let mut kept = Vec::new();
            for item in items {
                // An item that should be an object keeps its position in the list.
                let empty = || schema[0].is_object().then(|| json!({}));
                kept.extend(prune(field, item, &schema[0])?.or_else(empty));
            }
            Some(kept.into())
        }
        _ if schema == ANY => Some(value.clone()),
        (_, Value::Null) => None,
        _ if schema == AMOUNT => Some(text().into()),
        _ if schema == COUNT => Some(replica_count(field, text())?.into()),
        _ if schema == INTEGER => value.as_f64().map(|number| (number.round() as i32).into()),
        _ if schema == WHOLE => match text().parse::<f64>() {
            Ok(number) if number >= 0.0 && number.fract() == 0.0 => Some((number as i32).into()),
            _ => return Err(format!("{field} must be a whole number, and is {:?}", text())),
        },
        _ if schema == BOOLEAN => value.as_bool().map(Value::from),
        (_, Value::Object(_) | Value::Array(_)) => None,
        _ => (schema == TEXT).then(|| text().into()),
    })
}
