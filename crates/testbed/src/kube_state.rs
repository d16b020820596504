//! Stands in for kube-state-metrics in one namespace, and tells Prometheus what to scrape.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use jiff::Timestamp;
use reqwest::{Certificate, Client};
use serde_json::{Value, json};
use tailfit_inputs::{list, quantity};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

struct Api {
    client: Client,
    server: String,
    namespace: String,
}

pub async fn run() -> Result<()> {
    let authority = Certificate::from_pem(&fs::read(format!("{ACCOUNT}/ca.crt"))?)?;
    let api = Api {
        client: Client::builder().tls_certs_only([authority]).build()?,
        server: std::env::var("KUBERNETES_SERVICE_HOST")?,
        namespace: fs::read_to_string(format!("{ACCOUNT}/namespace"))?,
    };
    let failed = |error: anyhow::Error| (StatusCode::BAD_GATEWAY, format!("{error:#}"));
    let as_json = |targets: Value| ([(CONTENT_TYPE, "application/json")], targets.to_string());
    let metrics = async move |api: State<Arc<Api>>| api.series().await.map_err(failed);
    let pods = async move |api: State<Arc<Api>>| api.pods().await.map(as_json).map_err(failed);
    let nodes = async move |api: State<Arc<Api>>| api.nodes().await.map(as_json).map_err(failed);
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/pods", get(pods))
        .route("/nodes", get(nodes));
    crate::serve::listen(routes.with_state(api.into())).await
}

impl Api {
    async fn list(&self, group: &str, kind: &str) -> Result<Value> {
        self.get(&format!("{group}/namespaces/{}/{kind}", self.namespace)).await
    }

    async fn pods(&self) -> Result<Value> {
        let pods = self.list("api/v1", "pods?labelSelector=scraped").await?;
        let target = |pod: &Value| Some(format!("{}:8080", pod["status"]["podIP"].as_str()?));
        Ok(json!([{"targets": Value::from_iter(list(&pods["items"]).iter().filter_map(target))}]))
    }

    async fn nodes(&self) -> Result<Value> {
        let nodes = self.get("api/v1/nodes").await?;
        let target = |node: &Value| {
            let addresses = list(&node["status"]["addresses"]);
            let internal = addresses.iter().find(|it| it["type"] == "InternalIP")?;
            Some(format!("{}:10250", internal["address"].as_str()?))
        };
        Ok(json!([{"targets": Value::from_iter(list(&nodes["items"]).iter().filter_map(target))}]))
    }

    async fn get(&self, path: &str) -> Result<Value> {
        let url = format!("https://{}/{path}", self.server);
        let token = fs::read_to_string(format!("{ACCOUNT}/token"))?;
        let reply = self.client.get(url).bearer_auth(token).send().await?.error_for_status()?;
        Ok(serde_json::from_slice(&reply.bytes().await?)?)
    }

    async fn series(&self) -> Result<String> {
        let mut page = Page { namespace: &self.namespace, text: String::new() };
        for pod in list(&self.list("api/v1", "pods").await?["items"]) {
            page.pod(pod);
        }
        for set in list(&self.list("apis/apps/v1", "replicasets").await?["items"]) {
            page.owners("replicaset", set);
        }
        for it in list(&self.list("apis/apps/v1", "deployments").await?["items"]) {
            let name = [("deployment", &it["metadata"]["name"])];
            page.add("deployment_spec_replicas", &name, count(&it["spec"]["replicas"]));
            let ready = count(&it["status"]["readyReplicas"]);
            page.add("deployment_status_replicas_ready", &name, ready);
        }
        Ok(page.text)
    }
}

struct Page<'a> {
    namespace: &'a str,
    text: String,
}

impl Page<'_> {
    /// Kubernetes' names need no escapes, so a JSON string is also a label's value.
    fn add(&mut self, name: &str, labels: &[(&str, &Value)], value: f64) {
        let labels: String = labels.iter().map(|(key, value)| format!(",{key}={value}")).collect();
        self.text += &format!("kube_{name}{{namespace=\"{}\"{labels}}} {value}\n", self.namespace);
    }

    fn owners(&mut self, kind: &str, object: &Value) {
        let metadata = &object["metadata"];
        for owner in list(&metadata["ownerReferences"]) {
            let name = (kind, &metadata["name"]);
            let labels = [name, ("owner_kind", &owner["kind"]), ("owner_name", &owner["name"])];
            self.add(&format!("{kind}_owner"), &labels, 1.0);
        }
    }

    fn pod(&mut self, pod: &Value) {
        self.owners("pod", pod);
        let name = ("pod", &pod["metadata"]["name"]);
        let conditions = list(&pod["status"]["conditions"]);
        let ready = conditions.iter().find(|it| it["type"] == "Ready" && it["status"] == "True");
        for (series, time) in [
            ("pod_deletion_timestamp", pod["metadata"]["deletionTimestamp"].as_str()),
            ("pod_status_ready_time", ready.and_then(|it| it["lastTransitionTime"].as_str())),
        ] {
            if let Some(time) = time.and_then(|it| it.parse::<Timestamp>().ok()) {
                self.add(series, &[name], time.as_second() as f64);
            }
        }
        self.containers(
            name,
            "container",
            &pod["spec"]["containers"],
            &pod["status"]["containerStatuses"],
        );
        self.containers(
            name,
            "init_container",
            &pod["spec"]["initContainers"],
            &pod["status"]["initContainerStatuses"],
        );
    }

    fn containers(&mut self, name: (&str, &Value), kind: &str, specs: &Value, statuses: &Value) {
        for container in list(specs) {
            for section in ["requests", "limits"] {
                for (resource, unit) in [("cpu", "core"), ("memory", "byte")] {
                    let stated = container["resources"][section][resource].as_str();
                    let Some(amount) = stated.and_then(quantity::parse) else { continue };
                    let (resource, unit) = (Value::from(resource), Value::from(unit));
                    let container = ("container", &container["name"]);
                    let labels = [name, container, ("resource", &resource), ("unit", &unit)];
                    self.add(&format!("pod_{kind}_resource_{section}"), &labels, amount);
                }
            }
        }
        for status in list(statuses) {
            let container = ("container", &status["name"]);
            let restarts = count(&status["restartCount"]);
            self.add(&format!("pod_{kind}_status_restarts_total"), &[name, container], restarts);
            // kube-state-metrics has no exit code for init containers.
            if let Some(code) =
                status["lastState"]["terminated"].get("exitCode").filter(|_| kind == "container")
            {
                self.add(
                    "pod_container_status_last_terminated_exitcode",
                    &[name, container],
                    count(code),
                );
            }
            for (state, series) in [
                (&status["state"]["waiting"], "waiting"),
                (&status["state"]["terminated"], "terminated"),
                (&status["lastState"]["terminated"], "last_terminated"),
            ] {
                if let Some(reason) = state.get("reason") {
                    let labels = [name, container, ("reason", reason)];
                    self.add(&format!("pod_{kind}_status_{series}_reason"), &labels, 1.0);
                }
            }
        }
    }
}

fn count(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}
