//! Lists objects as JSON, a page at a time, so that a large cluster is never in memory at once.

use kube::api::ListParams;
use kube::core::Request;
use serde_json::Value;

use crate::connection::Connection;
use crate::kinds::PAGE_SIZE;
use crate::{ApiError, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kind {
    pub api_version: &'static str,
    kind: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { api_version, kind, plural }
    }
}

pub(super) struct Lister<'a>(pub &'a Connection);

impl Lister<'_> {
    pub fn get(&self, path: &str) -> Result<Value> {
        self.send(http::Request::get(path).body(Vec::new()).map_err(ApiError::unanswered)?)
    }

    fn send(&self, request: http::Request<Vec<u8>>) -> Result<Value> {
        Ok(self.0.runtime.block_on(self.0.client.request(request))?)
    }

    /// Visits each object of one namespace, or with none of all.
    pub fn pages(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        mut visit: impl FnMut(&Value),
    ) -> Result<()> {
        let root = if kind.api_version == "v1" { "api" } else { "apis" };
        let scope = namespace.map(|it| format!("namespaces/{it}/")).unwrap_or_default();
        let request = Request::new(format!("/{root}/{}/{scope}{}", kind.api_version, kind.plural));
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let mut page = self.send(request.list(&params).map_err(ApiError::unanswered)?)?;
            let items = page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
            for item in items.filter(|it| it.is_object()) {
                // The items of a list do not repeat these.
                (item["apiVersion"], item["kind"]) = (kind.api_version.into(), kind.kind.into());
                visit(item);
            }
            match page["metadata"]["continue"].as_str().filter(|it| !it.is_empty()) {
                Some(token) => params = params.continue_token(token),
                None => return Ok(()),
            }
        }
    }
}
