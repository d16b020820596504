//! The memory that is recommended, and set where the spec asks for that.

use serde_json::{Value, json};

use crate::nodes::app;
use crate::shop::{WITH_MEMORY, add_memory};
use crate::world::*;

fn settled(sets_memory: bool) -> World {
    let spec = json!({"mode": "ReplicasAndSize", "setMemory": sets_memory, "sources": {"history": WITH_MEMORY}});
    let mut world = World::with_api(add_memory).settled(spec);
    world.run(600);
    world
}

/// Each pod's request and limit.
fn memory(world: &World) -> Vec<Value> {
    let of_pod = |pod: &Value| {
        let resources = &app(&pod["spec"]["containers"])["resources"];
        json!([resources["requests"]["memory"], resources["limits"]["memory"]])
    };
    let mut all = Vec::from_iter(world.pods("api").iter().map(of_pod));
    all.dedup();
    all
}

#[test]
fn memory_is_recommended_from_a_history_and_set_only_on_request() {
    let world = settled(false);
    assert_eq!(world.service("api")["recommendedMemory"], "312Mi");
    assert_eq!(world.service("web")["recommendedMemory"], Value::Null);
    assert_eq!(memory(&world), [json!(["1Gi", "2Gi"])]);
    assert_eq!(memory(&settled(true)), [json!(["312Mi", "2048Mi"])]);
}
