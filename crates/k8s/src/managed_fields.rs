//! Who last set a field, according to an object's `managedFields`.

use kube::api::ObjectMeta;

/// The name under which the API server records tailfit's changes.
pub const FIELD_MANAGER: &str = "tailfit";
const REPLICA_FIELDS: [&str; 3] = ["f:replicas", "f:minReplicas", "f:maxReplicas"];

/// A field of a spec that holds a number of replicas.
#[derive(Clone, Copy, Debug)]
pub struct ReplicaField<'a> {
    /// That of the workload or the HPA.
    pub metadata: &'a ObjectMeta,
    /// `replicas`, `minReplicas` or `maxReplicas`.
    pub name: &'static str,
    /// Its value.
    pub value: u32,
}

impl<'a> ReplicaField<'a> {
    /// The field manager that last set it.
    pub fn manager(&self) -> Option<&'a str> {
        let key = format!("f:{}", self.name);
        let entries = self.metadata.managed_fields.iter().flatten();
        let setters =
            entries.filter(|it| it.fields_v1.iter().any(|set| set.0["f:spec"].get(&key).is_some()));
        setters.max_by_key(|it| &it.time)?.manager.as_deref()
    }
}

/// Keeps only what [`ReplicaField::manager`] reads, since `managedFields` are much of an object's size.
pub(crate) fn trim(metadata: &mut ObjectMeta) {
    for fields in metadata.managed_fields.iter_mut().flatten().flat_map(|it| &mut it.fields_v1) {
        let set = REPLICA_FIELDS.into_iter().filter(|key| fields.0["f:spec"].get(key).is_some());
        let spec = serde_json::Map::from_iter(set.map(|key| (key.into(), true.into())));
        fields.0 = serde_json::json!({"f:spec": spec});
    }
}
