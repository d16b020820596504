//! The output of `kubectl top pods`, with or without `--containers`, `--all-namespaces` and its header.

use std::collections::BTreeMap;

use tailfit_core::{Cores, Mebibytes, PodUsage};

use crate::error::{Fault, InputError};
use crate::{Source, quantity};

const PROXIES: [&str; 3] = ["istio-proxy", "linkerd-proxy", "POD"];

fn is_header(words: &[&str]) -> bool {
    matches!(words, [_, .., cpu, memory] if cpu.eq_ignore_ascii_case("CPU(cores)") && memory.eq_ignore_ascii_case("MEMORY(bytes)"))
}

/// `None` if the text is no such output. A pod that is listed several times has its mean.
pub fn read_top(source: &Source) -> Result<Option<Vec<PodUsage>>, InputError> {
    source.parse_text(|text| {
        let lines = (1..).zip(text.lines().map(|it| Vec::from_iter(it.split_whitespace()))).filter(|(_, words)| !words.is_empty());
        let header = lines.clone().take(30).find(|(_, words)| is_header(words));
        let is_bare = lines.clone().next().is_some_and(|(_, words)| matches!(words[..], [_, cpu, memory] if cpu.ends_with('m') && memory.ends_with("Mi")));
        let Some((header_line, header)) = header.or(is_bare.then(|| (0, vec!["NAME", "", ""]))) else { return Ok(None) };
        let has = |name: &str| header.iter().any(|it| it.eq_ignore_ascii_case(name));
        let (pod_at, has_containers) = (usize::from(has("NAMESPACE")), has("POD"));

        // By namespace, pod and container: the sums of CPU and of memory, and the count.
        let mut containers: BTreeMap<[&str; 3], [f64; 3]> = BTreeMap::new();
        for (line, words) in lines.filter(|(line, words)| *line > header_line && !is_header(words)) {
            let fault = |cause: String| Fault::at(format!("line {line}"), cause);
            let [names @ .., cpu, memory] = &words[..] else { return Err(fault("has no CPU and memory".into())) };
            if words.len() != header.len() || names.len() <= pod_at + usize::from(has_containers) {
                return Err(fault(format!("has {} columns, and kubectl top pods would write {}", words.len(), header.len())));
            }
            let amount = |text: &str| quantity::parse(text).filter(|it| *it < 1e15).ok_or_else(|| fault(format!("{text:?} is not a quantity")));
            let container = if has_containers { names[pod_at + 1] } else { "" };
            let sums = containers.entry([if pod_at > 0 { names[0] } else { "" }, names[pod_at], container]).or_default();
            *sums = [sums[0] + amount(cpu)?, sums[1] + amount(memory)?, sums[2] + 1.0];
        }
        let own: Vec<_> = containers.into_iter().filter(|(key, _)| !PROXIES.contains(&key[2])).collect();
        let pod = |all: &[([&str; 3], [f64; 3])]| {
            let [cpu, memory] = [0, 1].map(|at| all.iter().map(|(_, sums)| sums[at] / sums[2]).sum::<f64>());
            let [namespace, pod, _] = all[0].0;
            PodUsage { namespace: (pod_at > 0).then(|| namespace.into()), pod: pod.into(), cpu: Cores(cpu), memory: Mebibytes(memory / 1_048_576.0) }
        };
        let pods: Vec<PodUsage> = own.chunk_by(|a, b| a.0[..2] == b.0[..2]).map(pod).collect();
        if pods.is_empty() { Err(Fault::new("has a header but no rows")) } else { Ok(Some(pods)) }
    })
}
