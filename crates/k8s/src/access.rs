//! What a cluster offers, and what an account may do in it.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};

use crate::Result;

/// An API group, a resource such as `pods` or `pods/resize`, and verbs.
pub type Permission = (&'static str, &'static str, &'static [&'static str]);

/// A service account.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    /// Its namespace.
    pub namespace: &'a str,
    /// Its name.
    pub name: &'a str,
}

/// Whether the API server resizes pods in place.
pub async fn resizes_in_place(client: &Client) -> Result<bool> {
    let core = client.list_core_api_resources("v1").await?;
    Ok(core.resources.iter().any(|it| it.name == "pods/resize"))
}

/// Those of the `needed` permissions that `account`, or else the caller, lacks in `namespace`.
pub async fn missing_permissions(
    client: &Client,
    namespace: &str,
    account: Option<Account<'_>>,
    needed: &[Permission],
) -> Result<Vec<String>> {
    let mut missing = Vec::new();
    for &(group, path, verbs) in needed {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        for &verb in verbs {
            let attributes = ResourceAttributes {
                namespace: Some(namespace.into()),
                group: Some(group.into()),
                resource: Some(resource.into()),
                subresource: Some(subresource.into()),
                verb: Some(verb.into()),
                // The chart grants one lease, and names it like the account.
                name: account.filter(|_| resource == "leases").map(|it| it.name.into()),
                ..ResourceAttributes::default()
            };
            if !is_allowed(client, account, attributes).await? {
                let qualified = format!("{resource}.{group}");
                let name = format!("{}/{subresource}", qualified.trim_end_matches('.'));
                missing.push(format!("{verb} {}", name.trim_end_matches('/')));
            }
        }
    }
    Ok(missing)
}

async fn is_allowed(
    client: &Client,
    account: Option<Account<'_>>,
    attributes: ResourceAttributes,
) -> Result<bool> {
    let (params, resource_attributes) = (PostParams::default(), Some(attributes));
    let status = match account {
        None => {
            let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
            let review = SelfSubjectAccessReview { spec, ..Default::default() };
            Api::all(client.clone()).create(&params, &review).await?.status
        }
        Some(Account { namespace, name }) => {
            let groups =
                ["authenticated", "serviceaccounts", &format!("serviceaccounts:{namespace}")];
            let spec = SubjectAccessReviewSpec {
                resource_attributes,
                user: Some(format!("system:serviceaccount:{namespace}:{name}")),
                groups: Some(groups.map(|it| format!("system:{it}")).into()),
                ..Default::default()
            };
            let review = SubjectAccessReview { spec, ..Default::default() };
            Api::all(client.clone()).create(&params, &review).await?.status
        }
    };
    Ok(status.is_some_and(|it| it.allowed))
}
