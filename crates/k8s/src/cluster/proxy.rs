//! Reaches a Service through the API server, so that nothing needs a port forward.

use std::time::Duration;

use http::HeaderMap;
use kube::Client;
use kube::client::Body;
use tailfit_sources::{Reply, Tunnel};
use tokio::runtime::Handle;

use crate::ApiError;

pub(super) struct ServiceProxy {
    pub runtime: Handle,
    pub client: Client,
    /// The path under which the API server proxies the Service.
    pub prefix: String,
}

impl Tunnel for ServiceProxy {
    fn get(&self, target: &str, headers: HeaderMap, timeout: Duration) -> Result<Reply, String> {
        let request = http::Request::get(format!("{}{target}", self.prefix)).body(Body::empty());
        let mut request = request.map_err(|error| error.to_string())?;
        *request.headers_mut() = headers;
        let call = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            let body = body.collect_bytes().await?.into();
            Ok::<_, ApiError>(Reply { status: head.status, headers: head.headers, body })
        };
        let reply = self.runtime.block_on(async { tokio::time::timeout(timeout, call).await });
        reply.map_err(|_| "no answer in time")?.map_err(|error| error.message)
    }
}
