//! The one client of the API server, with time limits on its calls and an optional write fence.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::{Method, Request, Response};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::runtime::Runtime;
use tower::{BoxError, service_fn};

use crate::ApiError;
use crate::managed_fields::FIELD_MANAGER;

/// No write stays open for longer. Leader election relies on this.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(4);
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// Why there is no client.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The kubeconfig lacks the context, or cannot be read.
    #[error("cannot use the context {0:?}")]
    Context(String, #[source] kube::config::KubeconfigError),
    /// Neither a kubeconfig nor a service account was found.
    #[error("there is no usable kubeconfig, and this is not a pod; set KUBECONFIG")]
    NoConfig,
    /// The credentials or certificates cannot be used.
    #[error(transparent)]
    Client(#[from] kube::Error),
    /// The threads could not be started.
    #[error(transparent)]
    Runtime(#[from] std::io::Error),
}

/// A client, and the runtime that it runs on.
pub struct Connection {
    /// Synchronous code calls `block_on` on this.
    pub runtime: Runtime,
    /// Its default namespace is that of the context, or of the pod.
    pub client: Client,
    /// The same without time limits, for calls that the API server only passes on.
    pub(crate) untimed: Client,
    /// The name of the kubeconfig's context. A pod has none.
    pub context: Option<String>,
    /// How many calls the client has made.
    pub calls: Arc<AtomicU64>,
}

impl Connection {
    /// Uses `context`, else the current context, else the pod's service account. It sends nothing.
    pub fn new(context: Option<&str>) -> Result<Self, ConnectError> {
        tailfit_sources::prepare_tls();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let calls = Arc::<AtomicU64>::default();
        let context = context.map(Into::into).or_else(|| Kubeconfig::read().ok()?.current_context);
        let context = context.filter(|it: &String| !it.is_empty());
        let (client, untimed) = runtime.block_on(async {
            // A context that cannot be used is an error. Falling back to the pod's own cluster
            // could change the wrong cluster.
            let config = match context.clone() {
                Some(name) => {
                    let options =
                        KubeConfigOptions { context: context.clone(), ..Default::default() };
                    let config = Config::from_kubeconfig(&options).await;
                    config.map_err(|error| ConnectError::Context(name, error))?
                }
                None => Config::incluster().map_err(|_| ConnectError::NoConfig)?,
            };
            // A Service with no pods answers 503, and the caller decides whether to ask it again.
            let mut once = config.clone();
            once.default_retry = false;
            let untimed = Client::try_from(once)?;
            Ok::<_, ConnectError>((
                with_timeouts(Client::try_from(config)?, calls.clone()),
                untimed,
            ))
        })?;
        Ok(Self { runtime, client, untimed, context, calls })
    }
}

/// Counts each call in `calls`, and ends a call that takes too long. A watch has no limit once it has begun.
pub fn with_timeouts(client: Client, calls: Arc<AtomicU64>) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = service_fn(move |request| {
        calls.fetch_add(1, Ordering::Relaxed);
        send_in_time(client.clone(), request)
    });
    Client::new(service, namespace)
}

async fn send_in_time(
    client: Client,
    mut request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    let query = request.uri().query().unwrap_or_default().to_owned();
    let limit = if request.method() == Method::GET { READ_TIMEOUT } else { WRITE_TIMEOUT };
    let seconds = limit.as_secs();
    if request.method() != Method::GET {
        // The server is told the limit too, so that it does not make a change that we have given up on.
        let path = request.uri().path();
        *request.uri_mut() =
            format!("{path}?fieldManager={FIELD_MANAGER}&timeout={seconds}s&{query}").parse()?;
    }
    let call = async {
        let (head, body) = client.send(request).await?.into_parts();
        let is_watch = query.split('&').any(|it| it == "watch=true");
        let body = if is_watch { body } else { body.collect_bytes().await?.into() };
        Ok(Response::from_parts(head, body))
    };
    let late = |_| ApiError::unanswered(format!("the API server did not answer in {seconds} s"));
    tokio::time::timeout(limit, call).await.map_err(late)?
}

/// A client that sends nothing unless `is_leader` holds at that moment.
pub fn fenced(client: Client, is_leader: impl Fn() -> bool + Clone + Send + 'static) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = service_fn(move |request| {
        let (client, is_leader) = (client.clone(), is_leader.clone());
        async move {
            if !is_leader() {
                return Err(ApiError::unanswered("this instance no longer leads").into());
            }
            Ok::<_, BoxError>(client.send(request).await?)
        }
    });
    Client::new(service, namespace)
}
