//! Names a workload of any kind, and finds the API that serves that kind.

use std::fmt::{self, Debug};
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use kube::api::{ApiResource, GroupVersionKind, ListParams, ObjectMeta};
use kube::core::GroupVersion;
use kube::{Api, Client, Resource};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::workload_object::WorkloadObject;
use crate::{ApiError, Result};

/// Each call has a time limit, so a long list is read in pages.
pub(crate) const PAGE_SIZE: u32 = 250;

/// The result of listing the objects of one kind.
pub type Listed<K> = Result<Vec<Arc<K>>>;

/// Anything in the same namespace that has a scale subresource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadName {
    /// Its group and version.
    #[serde(default = "default_api_version")]
    pub api_version: String,
    /// Its kind.
    #[serde(default = "default_kind")]
    pub kind: String,
    /// Its name.
    pub name: String,
}

fn default_api_version() -> String {
    deployments().api_version
}

fn default_kind() -> String {
    deployments().kind
}

impl WorkloadName {
    /// The object of this kind and name.
    pub fn new(kind: &ApiResource, name: &str) -> Self {
        Self { api_version: kind.api_version.clone(), kind: kind.kind.clone(), name: name.into() }
    }

    /// Whether it is of this kind.
    pub fn is_a(&self, kind: &ApiResource) -> bool {
        self.api_version == kind.api_version && self.kind == kind.kind
    }

    /// The API version becomes part of a URL, so it must look like `apps/v1`.
    pub fn has_valid_api_version(&self) -> bool {
        let is_word = |it: &str| {
            it.starts_with(char::is_alphanumeric)
                && it.chars().all(|it| it.is_ascii_alphanumeric() || ".-".contains(it))
        };
        self.api_version.splitn(2, '/').all(is_word)
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}

/// The kind `Deployment`.
pub fn deployments() -> ApiResource {
    ApiResource::erase::<Deployment>(&())
}

/// The kind `StatefulSet`.
pub fn stateful_sets() -> ApiResource {
    ApiResource::erase::<StatefulSet>(&())
}

/// Adds to a list of the kinds other than Deployment, unless the list has that kind already.
pub fn add_kind(kinds: &mut Vec<ApiResource>, kind: ApiResource) {
    if kind != deployments() && !kinds.contains(&kind) {
        kinds.push(kind);
    }
}

/// Discovers a kind. One with no scale subresource counts as not found.
pub async fn scalable(client: &Client, api_version: &str, kind: &str) -> Result<ApiResource> {
    let message = format!("{api_version} has no kind {kind} with a scale subresource");
    let not_found = ApiError { status: Some(404), message };
    let version: GroupVersion = api_version.parse().map_err(|_| not_found.clone())?;
    let wanted = GroupVersionKind::gvk(&version.group, &version.version, kind);
    match kube::discovery::pinned_kind(client, &wanted).await {
        Ok((resource, capabilities)) => {
            let has_scale = capabilities.subresources.iter().any(|(it, _)| it.plural == "scale");
            has_scale.then_some(resource).ok_or(not_found)
        }
        Err(kube::Error::Discovery(_)) => Err(not_found),
        Err(kube::Error::Api(status)) if status.code == 404 => Err(not_found),
        Err(error) => Err(error.into()),
    }
}

/// The objects of a type in one namespace, or with none in all.
pub fn api<K>(client: &Client, namespace: Option<&str>) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    namespace.map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it))
}

/// The same for the workloads of one kind.
pub fn workload_api(
    client: &Client,
    namespace: Option<&str>,
    kind: &ApiResource,
) -> Api<WorkloadObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, kind),
        None => Api::all_with(client.clone(), kind),
    }
}

/// The objects that match the label selector `labels`, which may be empty.
pub async fn list<K: Clone + Debug + DeserializeOwned>(api: &Api<K>, labels: &str) -> Listed<K> {
    let (mut all, mut params) = (Vec::new(), ListParams::default().labels(labels).limit(PAGE_SIZE));
    loop {
        let page = api.list(&params).await?;
        all.extend(page.items.into_iter().map(Arc::new));
        match page.metadata.continue_.filter(|it| !it.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(all),
        }
    }
}

/// A kind that is not installed has no objects.
pub fn none_if_not_found<K>(listed: Listed<K>) -> Listed<K> {
    listed.or_else(|error| if error.is_not_found() { Ok(Vec::new()) } else { Err(error) })
}

/// The kind and the name of the object that controls this one.
pub fn controller_of(metadata: &ObjectMeta) -> Option<(&str, &str)> {
    let owner =
        metadata.owner_references.iter().flatten().find(|it| it.controller == Some(true))?;
    Some((&owner.kind, &owner.name))
}
