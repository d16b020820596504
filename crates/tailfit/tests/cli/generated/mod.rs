//! Patches of generated manifests, checked against Kubernetes' rules as this test states them.
//!
//! `TAILFIT_PATCH_SEEDS` sets how many are tried. With `TAILFIT_PATCH_SAMPLES`, each one's
//! manifests and patch are kept in that folder, for a real API server.

mod kubernetes;
mod manifests;

use serde_json::{Value, json};

use crate::patches::documents;
use crate::support::*;
use kubernetes::{Running, merged, quota_excess};

const SEEDS: u64 = 24;

#[test]
fn patched_objects_are_valid_in_bounds_drainable_and_a_fixed_point() {
    let seeds = std::env::var("TAILFIT_PATCH_SEEDS").map_or(SEEDS, |it| it.parse().unwrap());
    let shop = shop();
    let results = Vec::from_iter((0..seeds).map(|seed| try_seed(&shop, seed)));
    let faults =
        Vec::from_iter(results.iter().filter_map(|it| it.as_ref().err().map(String::as_str)));
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    let changed = results.iter().filter(|it| **it == Ok(true)).count() as u64;
    println!("{changed} of {seeds} were changed by their patch");
    assert!(3 * changed >= 2 * seeds);
}

/// Whether the patch changed anything.
fn try_seed(shop: &Folder, seed: u64) -> Result<bool, String> {
    let (before, rate) = manifests::generate(seed);
    let plan = |objects: &[Value]| {
        shop.write("m.json", json!({"kind": "List", "items": objects}).to_string()).run(&format!(
            "plan traces --usage usage --model KEPT/queueing-gnn-v1.safetensors --slo p95=150ms --rps {rate} --manifests m.json -o patch"
        ))
    };
    let first = plan(&before);
    let details = format!("{}\n{}{}", json!(before), first.out, first.err);
    let fault = |cause: &str| format!("seed {seed} at {rate} req/s: {cause}\n{details}");
    if first.status != 0 {
        let causes = ["inside the ResourceQuota", "at most, and its load is", "cannot enlarge"];
        let is_explained = causes.iter().any(|it| first.err.contains(it));
        let is_refusal = first.status == 3 && is_explained && first.out.is_empty();
        return if is_refusal { Ok(false) } else { Err(fault("it failed")) };
    }
    let after = merged(&before, &documents(&first.out));
    check_rules(&before, &after).map_err(|cause| fault(&cause))?;
    let second = plan(&after);
    // Users may add the next patch to the last, or overwrite the last with it.
    if second.status != 0
        || [&after, &before].iter().any(|it| merged(it, &documents(&second.out)) != after)
    {
        return Err(fault("it is no fixed point") + "and then\n" + &second.out + &second.err);
    }
    if let Ok(folder) = std::env::var("TAILFIT_PATCH_SAMPLES") {
        let sample = json!({"objects": before, "patches": documents(&first.out)});
        std::fs::write(format!("{folder}/{seed:04}.json"), sample.to_string()).unwrap();
    }
    Ok(after != before)
}

#[test]
fn a_scans_patch_is_admitted_and_keeps_the_qos_class_and_the_quota() {
    let (folder, mut changed) = (Folder::new(), 0);
    for seed in 0..150 {
        let (before, _) = manifests::generate(seed);
        let used = [0.02, 0.2, 0.9][seed as usize % 3];
        folder
            .write("h", crate::scans::history(&[("web", used, 90.0), ("api", used / 2.0, 700.0)]));
        folder.write("m.json", json!({"kind": "List", "items": before}).to_string());
        let patch = folder.ok("scan --history h --manifests m.json -o patch");
        let after = merged(&before, &documents(&patch));
        let details = format!("seed {seed}\n{}\n{patch}", json!(before));
        for name in ["web", "api"] {
            let [old, new] = [&before, &after].map(|objects| Running::find(objects, name));
            assert_eq!((new.pod.admission(), new.pod.qos()), (Ok(()), old.pod.qos()), "{details}");
        }
        assert_eq!(quota_excess(&before, &after), None, "{details}");
        changed += usize::from(after != before);
    }
    assert!(changed > 75, "{changed}");
}

fn check_rules(before: &[Value], after: &[Value]) -> Result<(), String> {
    for name in ["web", "api"] {
        let [old, new] = [before, after].map(|objects| Running::find(objects, name));
        let require =
            |holds: bool, rule: &str| holds.then_some(()).ok_or(format!("{name}: {rule}"));
        new.pod.admission().map_err(|cause| format!("{name}: {cause}"))?;
        require(old.pod.qos() == new.pod.qos(), "its QoS class changed")?;
        let (request, limit) = (new.pod.main().request, new.pod.main().limit);
        let had_room = old.pod.main().limit.filter(|it| Some(*it) > old.pod.main().request);
        let limit_is_kept = had_room.is_none_or(|it| request >= Some(it) || limit == Some(it));
        require(limit_is_kept, "its limit moved")?;
        require(new.holder_replicas == old.holder_replicas, "its template's holder was started")?;
        require(new.is_drainable() || !new.could_be_drainable(), "no pod can be evicted")?;
        let may_be_set =
            old.stated_replicas.is_some() || new.stated_replicas.is_none_or(|it| it > 1);
        require(may_be_set, "replicas were set, and not to grow")?;
        if let Some((was, is)) = old.hpa.zip(new.hpa) {
            require(new.stated_replicas == old.stated_replicas, "replicas were set under an HPA")?;
            let in_bounds = 1 <= is[0] && is[0] <= is[1] && is[1] <= 2 * was[1];
            require(in_bounds, "its HPA's bounds are wrong")?;
            require(is[1] * new.pod.share() >= was[1] * old.pod.share(), "its HPA lost reach")?;
        }
    }
    quota_excess(before, after).map_or(Ok(()), Err)
}
