//! `tailfit demo`: plans the testbed's shop, from four minutes recorded on a real cluster.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tailfit_core::Rps;
use tailfit_inputs::{Source, read_manifests};
use tailfit_services::fleet::Policy;

use crate::cache::Cache;
use crate::gather::Gathered;
use crate::load::Loaded;
use crate::plan::{Request, plan};
use crate::{Finished, args, output};

const FILES: [(&str, &[u8]); 4] = [
    ("traces.jsonl", include_bytes!("traces.jsonl.zst")),
    ("usage.csv", include_bytes!("usage.csv")),
    ("traffic.json", include_bytes!("traffic.json")),
    ("manifests.yaml", include_bytes!("manifests.yaml")),
];
const OBJECTIVE: &str = "p95=200ms";
const RATE: Rps = Rps(60.0);

pub fn run(args: &args::Demo) -> Result<Finished> {
    let files = FILES.map(|(name, bytes)| Source::memory(name, bytes));
    if let Some(folder) = &args.save {
        save(folder, &files)?;
    }
    output::note(
        "Planning a sample bookshop, from four minutes recorded on a real cluster. On its files (see --save), this is:",
    );
    output::note(&format!(
        "  tailfit plan traces.jsonl --usage usage.csv --traffic traffic.json --manifests manifests.yaml --rps {} --slo {OBJECTIVE}",
        RATE.0,
    ));
    let [traces, usage, traffic, manifests] = files;
    let workloads = read_manifests(&[manifests])?;
    let (usage, traffic) = (Some(usage), Some(traffic));
    let loaded =
        Loaded::new(Gathered { traces: vec![traces], usage, traffic, ..Gathered::default() })?;
    let request = Request {
        objectives: &[OBJECTIVE.parse()?],
        rate: Some(RATE),
        workloads: Some(&workloads),
        pairs: &args::Pairs::default(),
        policy: Policy::default(),
        cpu_margin: None,
        model: None,
        cache: Cache::new(&args.cache),
        seed: args.seed.seed,
        format: args.format.get(),
    };
    plan(loaded, &request)
}

fn save(folder: &Path, files: &[Source]) -> Result<()> {
    fs::create_dir_all(folder)
        .with_context(|| format!("{}: cannot make the folder", folder.display()))?;
    for file in files {
        let (path, bytes) = (folder.join(file.to_string()), file.bytes()?);
        // These are names that a user's own files may well have.
        let is_theirs = fs::read(&path).is_ok_and(|present| present != bytes);
        ensure!(
            !is_theirs,
            "{}: exists, with other content; choose another folder",
            path.display()
        );
        output::save(&path, &bytes)?;
    }
    Ok(())
}
