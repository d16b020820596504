//! Keeps each objective's model and state over a restart, in ConfigMaps of the operator's namespace.

use std::io::Read;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailfit_core::version;
use tailfit_k8s::{ApiError, Reflector};

use crate::crd::ObjectiveObject;

const VERSION: u32 = 1;
const CONTENT: &str = "content.json.gz";
const OPERATOR_LABEL: &str = "tailfit.dev/operator";
const OBJECTIVE_LABEL: &str = "tailfit.dev/objective-uid";
const MAX_BYTES: u64 = 64 << 20;

/// Each objective has two ConfigMaps, since its model is large and seldom changes.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    Model,
    State,
}

/// Where one operator stores its ConfigMaps.
#[derive(Clone, Debug)]
pub struct Store {
    /// The operator's namespace.
    pub namespace: String,
    /// The operator's name.
    pub operator: String,
}

impl Content {
    fn name(self, objective: &ObjectiveObject) -> String {
        let ending = if matches!(self, Self::Model) { "model" } else { "state" };
        format!("tailfit-{}-{ending}", objective.uid().unwrap_or_default())
    }
}

impl Store {
    fn api(&self, client: &Client) -> Api<ConfigMap> {
        Api::namespaced(client.clone(), &self.namespace)
    }

    pub(crate) async fn save(
        &self,
        client: &Client,
        objective: &ObjectiveObject,
        content: Content,
        value: &impl Serialize,
    ) -> Result<()> {
        let (name, mut packed) = (content.name(objective), Vec::new());
        GzEncoder::new(serde_json::to_vec(value)?.as_slice(), Compression::fast())
            .read_to_end(&mut packed)?;
        let labels = [
            (OPERATOR_LABEL, self.operator.clone()),
            (OBJECTIVE_LABEL, objective.uid().unwrap_or_default()),
        ];
        let owner =
            format!("{}/{}", objective.namespace().unwrap_or_default(), objective.name_any());
        let map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some(labels.map(|(key, value)| (key.into(), value)).into()),
                ..ObjectMeta::default()
            },
            data: Some(
                [("version".into(), VERSION.to_string()), ("objective".into(), owner)].into(),
            ),
            binary_data: Some([(CONTENT.into(), ByteString(packed))].into()),
            ..ConfigMap::default()
        };
        let maps = self.api(client);
        let written = match maps.patch(&name, &PatchParams::default(), &Patch::Merge(&map)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                maps.create(&PostParams::default(), &map).await
            }
            patched => patched,
        };
        Ok(written.map(drop).map_err(ApiError::from)?)
    }

    /// `None` if nothing is stored.
    pub(crate) async fn fetch(
        &self,
        client: &Client,
        objective: &ObjectiveObject,
        content: Content,
    ) -> Result<Option<ConfigMap>, ApiError> {
        Ok(self.api(client).get_opt(&content.name(objective)).await?)
    }

    /// Deletes the ConfigMaps of objectives that no longer exist.
    pub(crate) async fn clean(
        &self,
        client: &Client,
        objectives: &Reflector<ObjectiveObject>,
    ) -> Result<(), ApiError> {
        let (maps, own) = (self.api(client), format!("{OPERATOR_LABEL}={}", self.operator));
        let stored = maps.list_metadata(&ListParams::default().labels(&own)).await?;
        // They are read after the ConfigMaps, so an objective that has just stored its model is among them.
        let objectives = objectives.read().await?;
        for map in stored {
            if objectives.iter().all(|it| it.uid().as_ref() != map.labels().get(OBJECTIVE_LABEL)) {
                maps.delete(&map.name_any(), &DeleteParams::default()).await?;
            }
        }
        Ok(())
    }
}

/// The error names the ConfigMap.
pub(crate) fn decode<T: DeserializeOwned>(map: &ConfigMap) -> Result<T> {
    let read = || {
        let stated = map.data.as_ref().and_then(|it| it.get("version")?.parse().ok());
        version::check(Some(stated.context("has no version")?), VERSION)?;
        let packed = map.binary_data.as_ref().and_then(|it| it.get(CONTENT)).context("is empty")?;
        let mut bytes = Vec::new();
        GzDecoder::new(packed.0.as_slice()).take(MAX_BYTES).read_to_end(&mut bytes)?;
        anyhow::Ok(serde_json::from_slice(&bytes)?)
    };
    read().with_context(|| format!("the ConfigMap {}", map.name_any()))
}
