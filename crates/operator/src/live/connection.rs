//! A real API server.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use http::{Method, Request, header};
use kube::config::KubeConfigOptions;
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::cluster::{ApiError, Cluster, MANAGER, Verb};
use crate::lease::LONGEST_CALL;

/// Reading may take longer than writing, since nothing depends on when it ends.
const LONGEST_READ: Duration = Duration::from_secs(10);

/// The cluster of the kubeconfig, or else the one that this runs in.
pub struct Connection {
    pub(super) runtime: Runtime,
    pub(super) client: Client,
    pub(super) calls: std::sync::Arc<AtomicU64>,
    /// That of the context, or of the pod.
    pub namespace: String,
}

impl Connection {
    /// It sends nothing yet.
    pub fn new(context: Option<&str>) -> Result<Self> {
        tailfit_sources::prepare_tls();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let (client, namespace) = runtime.block_on(async {
            let config = match context {
                Some(context) => {
                    let options =
                        KubeConfigOptions { context: Some(context.into()), ..Default::default() };
                    Config::from_kubeconfig(&options)
                        .await
                        .with_context(|| format!("cannot use the context {context:?}"))?
                }
                None => Config::infer().await.ok().context(
                    "there is no usable kubeconfig, and this is not a pod; set KUBECONFIG",
                )?,
            };
            let namespace = config.default_namespace.clone();
            anyhow::Ok((Client::try_from(config)?, namespace))
        })?;
        Ok(Self { runtime, client, calls: Default::default(), namespace })
    }
}

impl Cluster for Connection {
    fn call(&self, verb: Verb, path: &str, body: &Value) -> Result<Value, ApiError> {
        let (method, content) = match verb {
            Verb::Get => (Method::GET, "json"),
            Verb::Create => (Method::POST, "json"),
            Verb::Merge => (Method::PATCH, "merge-patch+json"),
            Verb::Strategic => (Method::PATCH, "strategic-merge-patch+json"),
            Verb::Delete => (Method::DELETE, "json"),
        };
        let limit = if verb == Verb::Get {
            LONGEST_READ
        } else {
            Duration::from_secs_f64(LONGEST_CALL.seconds())
        };
        // The server is told the limit too, so that it does not make a change that we have given up on.
        let query = if verb == Verb::Get {
            String::new()
        } else {
            format!("?fieldManager={MANAGER}&timeout={}s", limit.as_secs())
        };
        let request = Request::builder().method(method).uri(format!("{path}{query}"));
        let request = request.header(header::CONTENT_TYPE, format!("application/{content}"));
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = request.body(body).map_err(ApiError::unanswered)?;
        self.calls.fetch_add(1, Ordering::Relaxed);
        match self
            .runtime
            .block_on(async { tokio::time::timeout(limit, self.client.request(request)).await })
        {
            Ok(reply) => reply.map_err(|error| described(&error)),
            Err(_) => Err(ApiError::unanswered(format!(
                "the API server did not answer in {} s",
                limit.as_secs()
            ))),
        }
    }
}

pub(super) fn described(error: &kube::Error) -> ApiError {
    match error {
        kube::Error::Api(status) => {
            ApiError { status: Some(status.code), message: status.message.trim().into() }
        }
        other => {
            let root =
                std::iter::successors(Some(other as &dyn std::error::Error), |it| it.source())
                    .last();
            ApiError::unanswered(format!("cannot reach the API server: {}", root.unwrap_or(other)))
        }
    }
}
