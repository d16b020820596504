//! What survives a restart, in ConfigMaps of the operator's own namespace.

use std::io::Read;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tailfit_core::version;

use crate::cluster::{ApiError, CONFIG_MAP, Cluster, Object, Verb, name, namespace, text, uid};

const VERSION: u32 = 1;
const CONTENT: &str = "content.json.gz";
const OPERATOR: &str = "tailfit.dev/operator";
const OBJECTIVE_UID: &str = "tailfit.dev/objective-uid";
const LARGEST: u64 = 64 << 20;

/// The two things that are kept for each objective. A model is large, and changes seldom.
#[derive(Clone, Copy)]
pub(crate) enum Shelf {
    Model,
    State,
}

/// Where one operator keeps things.
#[derive(Clone, Debug)]
pub struct Store {
    /// The operator's namespace.
    pub namespace: String,
    /// The operator's name.
    pub operator: String,
}

impl Shelf {
    fn name(self, objective: &Value) -> String {
        format!(
            "tailfit-{}-{}",
            uid(objective),
            if matches!(self, Self::Model) { "model" } else { "state" }
        )
    }
}

impl Store {
    pub(crate) fn save(
        &self,
        cluster: &dyn Cluster,
        objective: &Value,
        shelf: Shelf,
        content: &impl Serialize,
    ) -> Result<()> {
        let mut packed = Vec::new();
        GzEncoder::new(serde_json::to_vec(content)?.as_slice(), Compression::fast())
            .read_to_end(&mut packed)?;
        let map = CONFIG_MAP.mark(json!({
            "metadata": {"name": shelf.name(objective), "labels": {OPERATOR: self.operator, OBJECTIVE_UID: uid(objective)}},
            "data": {"version": VERSION.to_string(), "objective": format!("{}/{}", namespace(objective), name(objective))},
            "binaryData": {CONTENT: BASE64_STANDARD.encode(packed)},
        }));
        match cluster.call(Verb::Merge, &CONFIG_MAP.path_to(&self.namespace, name(&map)), &map) {
            Err(error) if error.is_not_found() => {
                cluster.call(Verb::Create, &CONFIG_MAP.path(Some(&self.namespace)), &map)
            }
            other => other,
        }?;
        Ok(())
    }

    /// The outer error may pass. The inner one says that what is stored cannot be used.
    pub(crate) fn load<T: DeserializeOwned>(
        &self,
        cluster: &dyn Cluster,
        objective: &Value,
        shelf: Shelf,
    ) -> Result<Result<Option<T>>, ApiError> {
        let found = cluster.find(&CONFIG_MAP.path_to(&self.namespace, &shelf.name(objective)))?;
        Ok(found
            .map(|map| open(&map).with_context(|| format!("the ConfigMap {}", name(&map))))
            .transpose())
    }

    /// Deletes what was kept for any objective but these.
    pub(crate) fn keep_only(
        &self,
        cluster: &dyn Cluster,
        objectives: &[Object],
    ) -> Result<(), ApiError> {
        for map in cluster.list(
            &CONFIG_MAP,
            Some(&self.namespace),
            &format!("{OPERATOR}={}", self.operator),
        )? {
            if objectives.iter().all(|it| map["metadata"]["labels"][OBJECTIVE_UID] != uid(it)) {
                cluster.call(Verb::Delete, &CONFIG_MAP.path_of(&map), &Value::Null)?;
            }
        }
        Ok(())
    }
}

fn open<T: DeserializeOwned>(map: &Value) -> Result<T> {
    version::check(
        Some(text(&map["data"]["version"]).parse().context("has no version")?),
        VERSION,
    )?;
    let (packed, mut bytes) =
        (BASE64_STANDARD.decode(text(&map["binaryData"][CONTENT]))?, Vec::new());
    GzDecoder::new(packed.as_slice()).take(LARGEST).read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}
