//! The manual's commands run, and its lists are complete.

use std::path::{Path, PathBuf};

use crate::support::*;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn page(name: &str) -> String {
    std::fs::read_to_string(root().join(name)).unwrap()
}

#[test]
fn the_commands_shown_succeed() {
    let folder = Folder::new();
    let guides = ["scan", "planning", "patches", "replay", "functions", "failures"];
    let text = page("README.md") + &guides.map(|it| page(&format!("docs/{it}.md"))).concat();
    let examples = ["functions.csv", "invocations.csv", "containers.csv.zst", "services.csv.zst"];
    for name in examples.map(|it| format!("examples/{it}")) {
        folder.write(&name, std::fs::read(root().join(&name)).unwrap());
    }
    let blocks = text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let commands: Vec<&str> =
        blocks.flat_map(str::lines).filter_map(|line| line.strip_prefix("tailfit ")).collect();
    assert!(commands.len() > 15);
    for command in commands {
        let (command, file) = command.split_once(" > ").unwrap_or((command, "output"));
        folder.write(file, folder.ok(command));
    }
}

#[test]
fn every_json_key_is_in_the_reference() {
    fn keys(value: &serde_json::Value) -> Vec<&str> {
        let own =
            value.as_object().into_iter().flatten().flat_map(|(key, inner)| match key.as_str() {
                "visits" | "probabilities" => vec![key.as_str()],
                key => [vec![key], keys(inner)].concat(),
            });
        own.chain(value.as_array().into_iter().flatten().flat_map(keys)).collect()
    }
    let (shop, reference) = (shop(), page("docs/reference.md"));
    let words: Vec<&str> = reference.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    for name in ["functions.csv", "invocations.csv"] {
        shop.write(name, page(&format!("examples/{name}")));
    }
    shop.write("windows", crate::failures::table(0..12));
    shop.write("history", crate::scans::history(&[("web", 0.1, 200.0), ("db", 0.1, 200.0)]));
    shop.write("manifests", crate::scans::shop_manifests());
    for command in [
        "scan traces --usage usage --rps 20 --history history --manifests manifests",
        "plan traces --usage usage --rps 20 --history history --manifests manifests --report page",
        "failures train windows --method forest --save failures",
        "failures eval failures windows",
        "failures predict failures windows",
        "functions init functions.csv --workload invocations.csv --save pool",
        "functions train pool --workload invocations.csv --rounds 1 --save policy",
        "functions replay pool --workload invocations.csv --against knative",
        "graph traces",
        "doctor traces",
        "plan traces --traffic KEPT/traffic-v1.json --slo p95=1ms",
        "plan traces --slo p95=200ms --model KEPT/queueing-gnn-v1.safetensors",
        "plan traces --slo p95=1ms",
        "replay traces --traffic KEPT/traffic-v1.json --slo p95=200ms --scenario surge --against hpa-tuned",
        "simulate traces --allocation KEPT/plan-v1.json",
        "sample traces --slo p95=200ms --count 10 --save s",
        "model train s --traces traces --steps 1 --save m",
        "model eval m s",
    ] {
        let result = serde_json::from_str(&shop.run(&format!("{command} --json")).out).unwrap();
        keys(&result).iter().for_each(|key| assert!(words.contains(key), "{command}: {key}"));
    }
}
