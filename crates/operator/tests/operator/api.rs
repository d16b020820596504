//! An API server in memory, with resource versions, watches, subresources and faults.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Body;
use http::{Method, Request, Response};
use kube::Client;
use kube::core::SelectorExt;
use serde_json::{Value, json};
use tailfit_k8s::connection::with_timeouts;
use tailfit_k8s::selector;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

#[derive(Clone, Default)]
pub struct Api(Arc<Mutex<Objects>>);

/// An HTTP status and a message.
type Refusal = (u16, String);

#[derive(Default)]
pub struct Objects {
    /// By plural and name, whatever their namespace.
    pub all: BTreeMap<(String, String), Value>,
    version: u64,
    /// The path of each write that succeeded.
    pub writes: Vec<String>,
    /// Every call fails once there have been this many writes.
    pub fails_from: Option<usize>,
    /// Writes to paths with this ending are forbidden.
    pub forbidden: Option<&'static str>,
    /// Listing this plural fails with this status.
    pub unlisted: Option<(&'static str, u16)>,
    /// Calls to paths that contain this are never answered.
    pub hanging: Option<&'static str>,
    /// Each with the plural that it watches.
    watches: Vec<(String, UnboundedSender<String>)>,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Metadata by which `manager` has set a field of the spec.
pub fn managed(manager: &str, field: &str) -> Value {
    let fields = json!({"f:spec": {format!("f:{field}"): {}}});
    json!({"managedFields": [{"manager": manager, "time": "2026-01-01T00:00:00Z", "fieldsV1": fields}]})
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return target.clone_from(patch) };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        match value {
            Value::Null => drop(target.as_object_mut().unwrap().shift_remove(key)),
            _ => merge(&mut target[key], value),
        }
    }
}

impl Api {
    pub fn objects(&self) -> MutexGuard<'_, Objects> {
        self.0.lock().unwrap()
    }

    /// It must be made inside a runtime.
    pub fn client(&self) -> Client {
        let api = self.clone();
        let service = tower::service_fn(move |request| api.clone().serve(request));
        with_timeouts(Client::new(service, "shop"), Arc::default())
    }

    async fn serve(self, request: Request<kube::client::Body>) -> anyhow::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
        if self.objects().hanging.is_some_and(|it| head.uri.path().contains(it)) {
            std::future::pending::<()>().await;
        }
        let mut objects = self.objects();
        anyhow::ensure!(!objects.is_down(), "connection refused");
        Ok(match objects.answer(&head.method, &head.uri, &body) {
            Ok(body) => Response::new(body),
            Err((code, message)) => {
                let reason = if code == 404 { "NotFound" } else { "" };
                let status = json!({"code": code, "reason": reason, "message": message});
                Response::builder().status(code).body(status.to_string().into())?
            }
        })
    }
}

impl Objects {
    pub fn get(&self, plural: &str, name: &str) -> Value {
        self.all.get(&(plural.into(), name.into())).cloned().unwrap_or_default()
    }

    pub fn list(&self, plural: &str) -> Vec<Value> {
        let from = self.all.range((plural.to_owned(), String::new())..);
        from.take_while(|((it, _), _)| it == plural).map(|(_, it)| it.clone()).collect()
    }

    pub fn create(&mut self, plural: &str, mut object: Value) {
        self.version += 1;
        let metadata = &mut object["metadata"];
        let generated = format!("{}{:08}", text(&metadata["generateName"]), self.version);
        let name = metadata["name"].as_str().map_or(generated, Into::into);
        let namespace = metadata["namespace"].as_str().unwrap_or("shop").to_owned();
        let uid = metadata["uid"].as_str().map_or(format!("uid-{}", self.version), Into::into);
        merge(
            metadata,
            &json!({"name": name, "namespace": namespace, "uid": uid, "generation": 1}),
        );
        metadata["resourceVersion"] = json!(self.version.to_string());
        self.notify(plural, "ADDED", &object);
        self.all.insert((plural.into(), name), object);
    }

    pub fn patch(&mut self, plural: &str, name: &str, patch: Value) {
        let object = self.all.get_mut(&(plural.into(), name.into())).unwrap();
        let before = object.clone();
        merge(object, &patch);
        if object["spec"] != before["spec"] {
            object["metadata"]["generation"] =
                json!(before["metadata"]["generation"].as_u64().unwrap() + 1);
        }
        if *object != before {
            self.version += 1;
            object["metadata"]["resourceVersion"] = json!(self.version.to_string());
            let object = object.clone();
            self.notify(plural, "MODIFIED", &object);
        }
    }

    pub fn delete(&mut self, plural: &str, name: &str) {
        let object = self.all.remove(&(plural.into(), name.into())).unwrap();
        self.notify(plural, "DELETED", &object);
    }

    /// While every call fails, no watch stays open either.
    pub fn is_down(&mut self) -> bool {
        let is_down = self.fails_from.is_some_and(|count| self.writes.len() >= count);
        self.watches.retain(|_| !is_down);
        is_down
    }

    fn notify(&mut self, plural: &str, kind: &str, object: &Value) {
        let line = || format!("{}\n", json!({"type": kind, "object": object}));
        self.watches.retain(|(watched, sender)| watched != plural || sender.send(line()).is_ok());
    }

    /// Begins with the objects that have changed since `version`.
    fn watch(&mut self, plural: &str, version: u64) -> Body {
        let (sender, mut lines) = unbounded_channel();
        self.watches.push((plural.into(), sender));
        for object in self.list(plural) {
            if text(&object["metadata"]["resourceVersion"]).parse::<u64>().unwrap() > version {
                self.notify(plural, "MODIFIED", &object);
            }
        }
        let next = move |context: &mut std::task::Context<'_>| {
            lines.poll_recv(context).map(|it| it.map(anyhow::Ok))
        };
        Body::from_stream(futures_util::stream::poll_fn(next))
    }

    fn answer(&mut self, method: &Method, url: &http::Uri, body: &Value) -> Result<Body, Refusal> {
        let (path, query) = (url.path(), url.query().unwrap_or_default());
        let parameter = |name: &str| {
            let value = query.split('&').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            percent_encoding::percent_decode_str(value.unwrap_or_default()).decode_utf8_lossy()
        };
        let words: Vec<&str> =
            path.split('/').skip(if path.starts_with("/apis") { 4 } else { 3 }).collect();
        let (namespace, words) = match words.as_slice() {
            ["namespaces", namespace, rest @ ..] => (Some(*namespace), rest),
            all => (None, all),
        };
        if method != Method::GET && self.forbidden.is_some_and(|it| path.ends_with(it)) {
            return Err((403, "forbidden".into()));
        }
        let answer = match (method.as_str(), words) {
            ("GET", []) => {
                let kinds = [("statefulsets", "StatefulSet"), ("statefulsets/scale", "Scale")];
                let kinds = kinds
                    .map(|(name, kind)| json!({"name": name, "kind": kind, "namespaced": true}));
                json!({"groupVersion": "apps/v1", "resources": kinds})
            }
            ("GET", [plural]) => {
                if let Some((_, status)) = self.unlisted.filter(|it| it.0 == *plural) {
                    return Err((status, "no list for you".into()));
                } else if parameter("watch") == "true" {
                    return Ok(self.watch(plural, parameter("resourceVersion").parse().unwrap()));
                }
                let (labels, mut all) =
                    (selector::parse(&parameter("labelSelector")).unwrap(), self.list(plural));
                all.retain(|it| {
                    labels.matches(
                        &serde_json::from_value(it["metadata"]["labels"].clone())
                            .unwrap_or_default(),
                    ) && namespace.is_none_or(|own| it["metadata"]["namespace"] == own)
                });
                json!({"metadata": {"resourceVersion": self.version.to_string()}, "items": all})
            }
            ("POST", [plural]) => {
                if !self.get(plural, text(&body["metadata"]["name"])).is_null() {
                    return Err((409, "already exists".into()));
                }
                let mut object = body.clone();
                object["metadata"]["namespace"] = json!(namespace);
                self.create(plural, object.clone());
                object
            }
            (method, [plural, name, part @ ..]) => {
                self.answer_for(method, [plural, name], part, body)?
            }
            _ => panic!("{method} {path}"),
        };
        self.writes.extend((method != Method::GET).then(|| path.to_owned()));
        Ok(answer.to_string().into())
    }

    /// A call to one object, or to its subresource `part`.
    fn answer_for(
        &mut self,
        method: &str,
        [plural, name]: [&str; 2],
        part: &[&str],
        body: &Value,
    ) -> Result<Value, Refusal> {
        let object = self.get(plural, name);
        if object.is_null() {
            return Err((404, format!("{plural} {name:?} not found")));
        }
        let expected = [&body["metadata"], &body["preconditions"]].map(|it| &it["resourceVersion"]);
        if expected.iter().any(|it| it.is_string() && **it != object["metadata"]["resourceVersion"])
        {
            return Err((409, "the object has been modified".into()));
        }
        match (method, part) {
            ("GET", []) => {}
            ("DELETE", []) => self.delete(plural, name),
            ("PATCH", [] | ["scale" | "status"]) => {
                self.patch(plural, name, body.clone());
                if body["spec"]["minReplicas"].is_u64() {
                    self.patch(
                        plural,
                        name,
                        json!({"metadata": managed("tailfit", "minReplicas")}),
                    );
                }
            }
            ("PATCH", ["resize"]) => {
                let (mut containers, change) =
                    (items(&object["spec"]["containers"]).to_vec(), &body["spec"]["containers"][0]);
                merge(
                    containers.iter_mut().find(|it| it["name"] == change["name"]).unwrap(),
                    change,
                );
                self.patch(plural, name, json!({"spec": {"containers": containers}}));
            }
            _ => panic!("{method} {plural}/{name}/{part:?}"),
        }
        Ok(if part == ["scale"] { json!({"metadata": object["metadata"]}) } else { object })
    }
}
