//! An invented cluster, with two weeks of history, for the demo's scan.

use std::f64::consts::TAU;

use tailfit_core::hash;
use tailfit_inputs::Source;

const STEP_SECONDS: u32 = 1800;
const STEPS: u32 = 14 * 48;
/// A container, with its usual cores and mebibytes.
const CONTAINERS: [(&str, f64, f64); 7] = [
    ("shop,api,api", 0.22, 520.0),
    ("shop,api,log-agent", 0.01, 45.0),
    ("shop,billing,billing", 0.15, 1900.0),
    ("shop,thumbnails,thumbnails", 0.3, 380.0),
    ("shop,mailer,mailer", 0.03, 250.0),
    ("shop,redis,redis", 0.06, 1100.0),
    ("monitoring,node-agent,node-agent", 0.02, 90.0),
];
/// `thumbnails` is killed at its limit in this step.
const KILL_STEP: u32 = 500;

pub fn manifests() -> Source {
    Source::memory("cluster.yaml", include_str!("cluster.yaml"))
}

/// Use follows the time of day. `mailer` leaks until it restarts, and `redis` grows slowly.
pub fn history() -> Source {
    let mut text =
        "namespace,workload,container,time_s,cpu_cores,memory_mib,oom_killed_at_mib\n".to_owned();
    for (name, cores, mebibytes) in CONTAINERS {
        for step in 0..STEPS {
            let day = f64::from(step) / 48.0;
            let noise = |which| {
                hash::unit(hash::mix(hash::mix(hash::text(name), step.into()), which)) - 0.5
            };
            let busy = -(day * TAU).cos();
            let is_killed = name.ends_with("thumbnails") && step == KILL_STEP;
            let memory = match name.rsplit(',').next() {
                _ if is_killed => 510.0,
                Some("mailer") => mebibytes + 200.0 * (day % 3.5),
                Some("redis") => mebibytes + 12.0 * day,
                _ => mebibytes * (1.0 + 0.08 * busy + 0.06 * noise(0)),
            };
            let (cpu, kill) =
                (cores * (1.0 + 0.45 * busy + 0.3 * noise(1)), if is_killed { "512" } else { "" });
            text += &format!("{name},{},{cpu:.3},{memory:.0},{kill}\n", step * STEP_SECONDS);
        }
    }
    Source::memory("history.csv", text)
}
