//! Keeps each objective's model and state over a restart, in ConfigMaps of the operator's namespace.

use std::io::Read;

use anyhow::{Context as _, Result};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailfit_core::version;
use tailfit_k8s::ApiError;

use crate::context::{Context, Store};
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

/// The ConfigMaps of one objective.
pub(crate) struct ObjectiveStore<'a> {
    maps: Api<ConfigMap>,
    operator: &'a str,
    objective: &'a ObjectiveObject,
}

impl ObjectiveStore<'_> {
    fn name(&self, content: Content) -> String {
        let ending = if matches!(content, Content::Model) { "model" } else { "state" };
        format!("tailfit-{}-{ending}", self.objective.uid().unwrap_or_default())
    }

    pub async fn save(&self, content: Content, value: &impl Serialize) -> Result<()> {
        let Self { maps, operator, objective } = self;
        let (name, json, mut packed) = (self.name(content), serde_json::to_vec(value)?, Vec::new());
        GzEncoder::new(json.as_slice(), Compression::fast()).read_to_end(&mut packed)?;
        let uid = objective.uid().unwrap_or_default();
        let labels = [(OPERATOR_LABEL.into(), operator.to_string()), (OBJECTIVE_LABEL.into(), uid)];
        let owner =
            format!("{}/{}", objective.namespace().unwrap_or_default(), objective.name_any());
        let data = [("version".into(), VERSION.to_string()), ("objective".into(), owner)];
        let labels = Some(labels.into());
        let map = ConfigMap {
            metadata: ObjectMeta { name: Some(name.clone()), labels, ..ObjectMeta::default() },
            data: Some(data.into()),
            binary_data: Some([(CONTENT.into(), ByteString(packed))].into()),
            ..ConfigMap::default()
        };
        let written = match maps.patch(&name, &PatchParams::default(), &Patch::Merge(&map)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                maps.create(&PostParams::default(), &map).await
            }
            patched => patched,
        };
        Ok(written.map(drop).map_err(ApiError::from)?)
    }

    /// `None` if nothing is stored.
    pub async fn fetch(&self, content: Content) -> Result<Option<ConfigMap>, ApiError> {
        Ok(self.maps.get_opt(&self.name(content)).await?)
    }
}

impl Context {
    pub fn store_of<'a>(&'a self, objective: &'a ObjectiveObject) -> ObjectiveStore<'a> {
        let Store { namespace, operator } = &self.settings.store;
        ObjectiveStore {
            maps: Api::namespaced(self.client.clone(), namespace),
            operator,
            objective,
        }
    }

    /// Deletes the ConfigMaps of objectives that no longer exist.
    pub async fn clean_store(&self) -> Result<(), ApiError> {
        let Store { namespace, operator } = &self.settings.store;
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), namespace);
        let own = format!("{OPERATOR_LABEL}={operator}");
        let stored = maps.list_metadata(&ListParams::default().labels(&own)).await?;
        // They are read after the ConfigMaps, so an objective that has just stored its model is among them.
        let objectives = self.objectives.read().await?;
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
