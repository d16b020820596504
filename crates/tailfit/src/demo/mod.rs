//! `tailfit demo`: plans an invented bookshop from files like a user's.

mod otlp;
mod shop;

use std::fs;

use anyhow::{Context, Result};
use tailfit_inputs::{Source, read_manifests};
use tailfit_services::fleet::Policy;

use crate::cache::Cache;
use crate::load::Loaded;
use crate::plan::{Request, plan};
use crate::{Finished, args, output};

const MANIFESTS: &str = include_str!("manifests.yaml");
const OBJECTIVE: &str = "p95=200ms";

pub fn run(args: &args::Demo) -> Result<Finished> {
    let manifests = Source::memory("manifests.yaml", MANIFESTS);
    let workloads = read_manifests(&[manifests])?;
    let (traces, usage) = shop::record(&workloads);
    if let Some(folder) = &args.save {
        fs::create_dir_all(folder)
            .with_context(|| format!("{}: cannot make the folder", folder.display()))?;
        for (name, text) in
            [("traces.jsonl", &*traces), ("usage.csv", &usage), ("manifests.yaml", MANIFESTS)]
        {
            let path = folder.join(name);
            // These are names that a user's own files may well have.
            let is_theirs = fs::read(&path).is_ok_and(|present| present != text.as_bytes());
            anyhow::ensure!(
                !is_theirs,
                "{}: exists, with other content; choose another folder",
                path.display()
            );
            output::save(&path, text.as_bytes())?;
        }
    }
    output::note(
        "Planning an invented bookshop, from simulated traces. On its files (see --save), this is:",
    );
    output::note(&format!(
        "  tailfit plan traces.jsonl --usage usage.csv --manifests manifests.yaml --rps {} --slo {OBJECTIVE}",
        shop::RATE.0,
    ));
    let loaded = Loaded::new(crate::gather::Gathered {
        traces: vec![Source::memory("traces.jsonl", traces)],
        usage: Some(Source::memory("usage.csv", usage)),
        ..Default::default()
    })?;
    let request = Request {
        objectives: &[OBJECTIVE.parse()?],
        rate: Some(shop::RATE),
        workloads: Some(&workloads),
        pairs: &args::Pairs::default(),
        policy: Policy::default(),
        model: None,
        cache: Cache::new(&args.cache),
        seed: args.seed.seed,
        format: args.format.get(),
    };
    plan(loaded, &request)
}
