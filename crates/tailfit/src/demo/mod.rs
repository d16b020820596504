//! `tailfit demo`: scans an invented cluster, and then plans and replays the testbed's news site, from four
//! minutes recorded on a real cluster.

mod cluster;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use tailfit_core::Rps;
use tailfit_inputs::{Source, read_workload};
use tailfit_k8s::manifests::{read_cluster_objects, read_manifests};
use tailfit_pipeline::Gathered;
use tailfit_pipeline::plan::Request;
use tailfit_pipeline::replay::{self, Config, Outcome};
use tailfit_pipeline::scan::{self, History, Inputs, Traces};
use tailfit_replay::Rival;
use tailfit_services::bindings::Policy;
use tailfit_sizing::Margins;
use tailfit_sizing::backtest::Rule;

use crate::args::PlanFormat;
use crate::output::{self, Finished};
use crate::plan::{Beside, plan_and_show};
use crate::progress::Reporter;
use crate::wording::FLAGS;
use crate::{args, files};

const FILES: [(&str, &[u8]); 4] = [
    ("traces.jsonl", include_bytes!("traces.jsonl.zst")),
    ("usage.csv", include_bytes!("usage.csv")),
    ("traffic.json", include_bytes!("traffic.json")),
    ("manifests.yaml", include_bytes!("manifests.yaml")),
];
const OBJECTIVE: &str = "p95=200ms";
const RATE: Rps = Rps(30.0);
const REPORT: &str = "tailfit-demo.html";

/// An invented half hour: a slow wave, with a rush in it.
fn workload() -> Source {
    let row = |second: u32| {
        let minute = f64::from(second) / 60.0;
        let wave = 28.0 - 15.0 * (minute / 30.0 * std::f64::consts::TAU).cos();
        let rush = 35.0 * (-((minute - 19.0) / 2.5).powi(2)).exp();
        format!("{second},{:.0}\n", wave + rush)
    };
    let rows: String = (0..1800).step_by(5).map(row).collect();
    Source::memory("workload.csv", format!("time_s,rps\n{rows}").as_bytes())
}

pub fn run(args: &args::Demo) -> Result<Finished> {
    let ([traces, usage, traffic, manifests], workload) =
        (FILES.map(|(name, bytes)| Source::memory(name, bytes)), workload());
    let (objects, history) = (cluster::manifests(), cluster::history());
    if let Some(folder) = &args.save {
        save(folder, &[&traces, &usage, &traffic, &manifests, &workload, &objects, &history])?;
    }
    let format = args.format.get();
    let report = match &args.report {
        Some(path) => files::check_writable(path, []).map(|()| Some(path.as_path()))?,
        // The demo is still worth seeing from a folder that cannot be written to.
        None => Some(Path::new(REPORT))
            .filter(|path| format != PlanFormat::Patch && files::check_writable(path, []).is_ok()),
    };
    let files = "traces.jsonl --usage usage.csv --traffic traffic.json --manifests manifests.yaml";
    output::note(
        "Scanning an invented cluster. Then planning and replaying a news site in Python, Node and Java, from four minutes recorded on a real cluster. On their files (see --save), this is:",
    );
    output::note("  tailfit scan --history history.csv --manifests cluster.yaml");
    output::note(format!("  tailfit plan {files} --rps {} --slo {OBJECTIVE}", RATE.0));
    output::note(format!(
        "  tailfit replay {files} --workload workload.csv --against hpa,hpa-tuned,usage-target,vpa --slo {OBJECTIVE}"
    ));

    let (traces, usage, traffic) = (vec![traces], Some(usage), Some(traffic));
    let workloads = Some(read_manifests(&[manifests])?);
    let calibrated =
        Gathered { traces, usage, traffic, workloads, ..Gathered::default() }.calibrate()?;
    let request = Request {
        objectives: &[OBJECTIVE.parse()?],
        rate: Some(RATE),
        policy: Policy::default(),
        cpu_margin: None,
        model: None,
        cache: &args.cache,
        seed: args.seed.seed,
        for_patch: format == PlanFormat::Patch,
        with_cost_curve: false,
        wording: FLAGS,
    };
    let objects = Some(read_cluster_objects(&[objects])?);
    let inputs = Inputs { objects, history: History::File(history), traces: Traces::default() };
    let of_scan = scan::Request {
        namespaces: &[],
        margins: Margins::default(),
        rivals: &[Rule::Krr, Rule::Vpa],
        node_price: None,
        is_of_cluster: false,
        plan: request.clone(),
    };
    let scanned = scan::run(inputs, &of_scan, &Reporter::default())?;
    let rivals = vec![Rival::Hpa, Rival::HpaTuned, Rival::UsageTarget, Rival::Vpa];
    let config = Config { rivals, ..Config::default() };
    let profile = read_workload(&workload, &mut Vec::new())?;
    let play = || replay::run(&calibrated, profile, &request, &config, &Reporter::default());
    let replayed = match (!request.for_patch).then(play).transpose()? {
        Some((Outcome::Scored(result), _)) => Some(result),
        _ => None,
    };
    let beside = Beside { scan: Some(&scanned.scan), replay: replayed.as_deref() };
    plan_and_show(&calibrated, &request, format, report, beside)
}

fn save(folder: &Path, all: &[&Source]) -> Result<()> {
    files::make_folder(folder)?;
    for file in all {
        let (path, bytes) = (folder.join(file.to_string()), file.bytes()?);
        // These are names that a user's own files may well have.
        let is_theirs = fs::read(&path).is_ok_and(|present| present != bytes);
        let name = path.display();
        ensure!(!is_theirs, "{name}: exists, with other content; choose another folder");
        files::save(&path, &bytes)?;
    }
    Ok(())
}
