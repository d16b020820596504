//! Seeded mutations of valid files, through every parser. None may panic.
//!
//! With `TAILFIT_FUZZ_SECONDS` each test goes on for that long, and also fails on a slow input.

use std::panic::{RefUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use tailfit_core::{Objective, hash};
use tailfit_inputs::*;
use tailfit_k8s::manifests::{read_allocation, read_manifests};
use tailfit_traces::Collector;

use crate::formats::every_format;

const QUICK_CASES: u64 = 1500;
const HANG: Duration = Duration::from_secs(5);
const TOKENS: [&str; 28] = [
    "0",
    "-1",
    "1e308",
    "1e-320",
    "NaN",
    "9223372036854775807",
    "-9223372036854775808",
    "99999999999",
    "0.0000001",
    "null",
    "[]",
    "{}",
    "\"\"",
    "\"",
    ",",
    ";",
    ":",
    "\n",
    "\r",
    "\t",
    " ",
    "é",
    "\u{feff}",
    "\0",
    "*a",
    "@data",
    "31/12/99 12:00 pm",
    "1Ei",
];

struct Rng(u64);

impl Rng {
    fn below(&mut self, count: usize) -> usize {
        self.0 = hash::mix(self.0, 1);
        hash::choose(self.0, count.max(1))
    }

    /// The places of the words and numbers, whose replacement keeps a file's structure.
    fn word(&mut self, bytes: &[u8]) -> std::ops::Range<usize> {
        let (at, is_part) =
            (self.below(bytes.len()), |it: &&u8| it.is_ascii_alphanumeric() || **it == b'.');
        at - bytes[..at].iter().rev().take_while(is_part).count()
            ..at + bytes[at..].iter().take_while(is_part).count()
    }

    fn mutate(&mut self, bytes: &mut Vec<u8>, other: &[u8]) {
        let (at, length) = (self.below(bytes.len()), 1 << self.below(9));
        let (stretch, from) = (at..bytes.len().min(at + length), self.below(other.len()));
        let (place, new): (_, Vec<u8>) = match self.below(8) {
            0 => (at..bytes.len().min(at + 1), vec![self.below(256) as u8]),
            1 => (stretch, Vec::new()),
            2 => (at..at, bytes[stretch].repeat(1 + self.below(3))),
            3 => (at..at, other[from..other.len().min(from + length)].into()),
            4 | 5 => (self.word(bytes), other[self.word(other)].into()),
            _ => (self.word(bytes), TOKENS[self.below(TOKENS.len())].into()),
        };
        bytes.splice(place, new);
    }
}

/// `parse` says whether it took the input.
fn fuzz(name: &str, seeds: Vec<Vec<u8>>, parse: impl Fn(&Source) -> bool + RefUnwindSafe) {
    seeds.iter().for_each(|it| {
        assert!(
            parse(&Source::memory(name, it.as_slice())),
            "refused: {}",
            String::from_utf8_lossy(it)
        )
    });
    let time = std::env::var("TAILFIT_FUZZ_SECONDS")
        .ok()
        .map(|it| Duration::from_secs(it.parse().unwrap()));
    let (started, mut corpus, mut counts) = (Instant::now(), seeds.clone(), [0; 2]);
    for case in
        (0..).take_while(|case| time.map_or(*case < QUICK_CASES, |time| started.elapsed() < time))
    {
        let (mut rng, began) = (Rng(case), Instant::now());
        let at = rng.below(seeds.len());
        let mut bytes = [&seeds[at], &corpus[at]][rng.below(2)].clone();
        for _ in 0..1 << rng.below(3) {
            let other_seed = &seeds[[at, case as usize % seeds.len()][case as usize / 7 % 2]];
            rng.mutate(&mut bytes, other_seed);
        }
        let source = Source::memory(name, bytes.as_slice());
        let Some(is_taken) = catch_unwind(|| parse(&source))
            .ok()
            .filter(|_| time.is_none() || began.elapsed() < HANG)
        else {
            let path = format!("{}/fuzz-{name}-{case}", env!("CARGO_TARGET_TMPDIR"));
            std::fs::write(&path, bytes).unwrap();
            panic!("it panics or hangs on {path}");
        };
        counts[usize::from(is_taken)] += 1;
        // What is still taken is mutated further, so inputs drift far from the seeds.
        if is_taken && bytes.len() < 4 * seeds[at].len() {
            corpus[at] = bytes;
        }
    }
    println!("{name}: {} refused, {} taken", counts[0], counts[1]);
    assert!(counts[0] > 0);
}

fn kept(names: &[&str]) -> Vec<Vec<u8>> {
    names
        .iter()
        .map(|it| std::fs::read(format!("{}/tests/kept/{it}", env!("CARGO_MANIFEST_DIR"))).unwrap())
        .collect()
}

fn texts(all: &[&str]) -> Vec<Vec<u8>> {
    all.iter().map(|it| it.as_bytes().into()).collect()
}

#[test]
fn traces() {
    fuzz("traces", every_format().into_iter().map(|it| it.1).collect(), |source| {
        let mut collector = Collector::default();
        read_traces(source, &mut collector).is_ok() && collector.finish().is_ok()
    });
}

#[test]
fn tables() {
    let mut seeds = texts(&[
        "Usage\nservice;cpu_ms_per_request;cpu_cores;rps;idle_cpu;max_pod_cpu\nweb;2,5;;10;5m;1\napi;;250m;1.000,5;;\n",
        "NAMESPACE POD NAME CPU(cores) MEMORY(bytes)\nshop web-0 app 200m 50Mi\nshop api-0 app 1 9Gi\n",
        "Time,a,b\n3/25/25 3:00 PM,1.2K req/s,NaN\n\"March 25, 2025 16:00\",2,3\n2025-03-25T18:00+01:00,1,1\n1742925600000,0,1\n",
        r#"{"data": {"result": [{"metric": {"a": "x"}, "values": [[1, "1"], [61, "NaN"]]}, {"metric": {"a": "y"}, "values": [[121, "2"]]}]}}"#,
        include_str!("../../../../examples/functions.csv"),
        "@problemName x\n@classLabel true a b\n@data\n1,2,?:3,4,5:a\n1e3:-2:b\n",
        "id,label,step,container,start,lead_s,x\na@4,u,0,c,2,9,1\na@4,u,2,c,2,9,-1\nb@9,v,0,d,9,,\n",
        "latency_ms,run,a:rps,a:replicas,a:cpu,percentile,version\n10,x,5,1,0.5,95,1\n12,y,6,2,0.25,95,1\n",
    ]);
    seeds.push(
        b"workload,pod,time_s,cpu_cores,memory_mib\na,p,0,0.5,100\na,p,300,0.6,\nb,,600,1,90\n"
            .into(),
    );
    seeds.push(crate::failures::table(0..2).into());
    fuzz("tables", seeds, |it| {
        let functions = read_functions(it, &mut Vec::new()).is_ok_and(|rows| {
            rows.iter().all(|it| tailfit_functions::Function::new(&it.function, true).is_ok())
        });
        let (usage, workload) =
            (read_usage(it, &mut Vec::new()).is_ok(), read_workload(it, &mut Vec::new()).is_ok());
        functions
            | usage
            | workload
            | read_top(it).is_ok_and(|it| it.is_some())
            | tailfit_inputs::read_history(it).is_ok()
            | read_sequences(it).is_ok()
            | read_samples(it).is_ok()
    });
}

#[test]
fn documents() {
    let mut seeds = kept(&[
        "pool-v1.yaml",
        "plan-v1.json",
        "traffic-v1.json",
        "queries-v1.yaml",
        "config-v1.yaml",
    ]);
    seeds.extend(texts(&[
        include_str!("../../src/demo/manifests.yaml"),
        "GET /a:p99.9=1.5s",
        "team=shop,tier in (a, b),!old",
    ]));
    fuzz("documents", seeds, |it| {
        let text = it.whole_text().unwrap_or_default();
        let pool = read_pool(it)
            .is_ok_and(|it| tailfit_functions::Pool::new(&it).is_ok_and(|it| it.check().is_ok()));
        let flags = text.parse::<Objective>().is_ok() | tailfit_k8s::selector::parse(&text).is_ok();
        let files = read_manifests(std::slice::from_ref(it)).is_ok()
            | read_allocation(it).is_ok()
            | read_traffic(it).is_ok()
            | read_config(it).is_ok();
        pool | flags | files | tailfit_sources::prometheus::Queries::read(it).is_ok()
    });
}

#[test]
fn models() {
    let names = ["queueing-gnn", "ma-ppo", "ppo", "forest", "minirocket", "eegnet-se"]
        .map(|it| format!("{it}-v1.safetensors"));
    // A mutation that shifts the tensors is refused at once, so only the description is mutated.
    let files = kept(&names.each_ref().map(String::as_str));
    let parts = Vec::from_iter(
        files
            .iter()
            .map(|it| it[8..].split_at(u64::from_le_bytes(*it.first_chunk().unwrap()) as usize)),
    );
    fuzz("models", parts.iter().map(|it| it.0.into()).collect(), |source| {
        let header = source.bytes().unwrap_or_default();
        let alike = |a: &mut dyn Iterator<Item = (&u8, &u8)>| a.take_while(|(a, b)| a == b).count();
        let likeness = |own: &[u8]| {
            alike(&mut own.iter().zip(&header))
                + alike(&mut own.iter().rev().zip(header.iter().rev()))
        };
        let tensors = parts.iter().max_by_key(|it| likeness(it.0)).unwrap().1;
        let bytes = [&(header.len() as u64).to_le_bytes(), header.as_slice(), tensors].concat();
        let latency = tailfit_services::model::Model::from_bytes(&bytes).is_ok();
        let policy = tailfit_functions::agents::Policy::from_bytes(&bytes).is_ok();
        latency | policy | tailfit_failures::Model::from_bytes(&bytes).is_ok()
    });
}
