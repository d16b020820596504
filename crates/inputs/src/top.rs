//! The output of `kubectl top pods`, with or without `--containers`, `--all-namespaces` and its header.

use tailfit_core::{Cores, Mebibytes, PodUsage};

use crate::error::{Fault, InputError};
use crate::table::MAX_TITLE_ROWS;
use crate::{Source, quantity};

const PROXIES: [&str; 3] = ["istio-proxy", "linkerd-proxy", "POD"];

fn is_header(words: &[&str]) -> bool {
    matches!(words, [_, .., cpu, memory] if cpu.eq_ignore_ascii_case("CPU(cores)") && memory.eq_ignore_ascii_case("MEMORY(bytes)"))
}

/// Which names stand before the CPU and the memory.
#[derive(Clone, Copy)]
struct Columns {
    has_namespaces: bool,
    has_containers: bool,
}

/// What one line says.
struct Line<'a> {
    /// Its namespace, pod and container, where the output has them.
    names: [&'a str; 3],
    cpu: Cores,
    memory: Mebibytes,
}

impl Columns {
    fn named_by(header: &[&str]) -> Self {
        let has = |name: &str| header.iter().any(|it| it.eq_ignore_ascii_case(name));
        Self { has_namespaces: has("NAMESPACE"), has_containers: has("POD") }
    }

    /// Of output with no header, from its first line.
    fn shown_by(words: &[&str]) -> Result<Option<Self>, Fault> {
        let [names @ .., cpu, memory] = words else { return Ok(None) };
        let both = |it: bool| Ok(Some(Self { has_namespaces: it, has_containers: it }));
        match names.len() {
            _ if !cpu.ends_with('m') || !memory.ends_with("Mi") => Ok(None),
            1 => both(false),
            2 => Err(Fault::new("could name namespaces or containers; save it with its header")),
            3 => both(true),
            _ => Ok(None),
        }
    }

    fn read<'a>(self, words: &[&'a str]) -> Result<Line<'a>, String> {
        let (names, cpu, memory) = match (self.has_namespaces, self.has_containers, words) {
            (false, false, &[pod, cpu, memory]) => (["", pod, ""], cpu, memory),
            (true, false, &[namespace, pod, cpu, memory]) => ([namespace, pod, ""], cpu, memory),
            (false, true, &[pod, container, cpu, memory]) => (["", pod, container], cpu, memory),
            (true, true, &[namespace, pod, container, cpu, memory]) => {
                ([namespace, pod, container], cpu, memory)
            }
            _ => {
                let wanted =
                    3 + usize::from(self.has_namespaces) + usize::from(self.has_containers);
                return Err(format!(
                    "has {} columns, and kubectl top pods would write {wanted}",
                    words.len()
                ));
            }
        };
        let amount = |text: &str| {
            quantity::parse(text)
                .filter(|it| *it < 1e15)
                .ok_or(format!("{text:?} is not a quantity"))
        };
        Ok(Line { names, cpu: Cores(amount(cpu)?), memory: Mebibytes::from_bytes(amount(memory)?) })
    }
}

/// `None` if the text is no such output. A pod that is listed several times has its mean.
pub fn read_top(source: &Source) -> Result<Option<Vec<PodUsage>>, InputError> {
    source.parse_text(parse)
}

fn parse(text: &str) -> Result<Option<Vec<PodUsage>>, Fault> {
    let words = text.lines().map(|it| Vec::from_iter(it.split_whitespace()));
    let numbered = (1..).zip(words).filter(|(_, words)| !words.is_empty());
    let header = numbered.clone().take(MAX_TITLE_ROWS).find(|(_, words)| is_header(words));
    let columns = match (&header, numbered.clone().next()) {
        (Some((_, header)), _) => Some(Columns::named_by(header)),
        (None, first) => Columns::shown_by(&first.unwrap_or_default().1)?,
    };
    let Some(columns) = columns else { return Ok(None) };
    let first = header.map_or(0, |(number, _)| number);
    let read = |(number, words): (usize, Vec<_>)| {
        columns.read(&words).map_err(|cause| Fault::at(format!("line {number}"), cause))
    };
    let rows = numbered.filter(|(number, words)| *number > first && !is_header(words));
    let mut lines: Vec<Line<'_>> = rows.map(read).collect::<Result<_, _>>()?;
    lines.retain(|it| !PROXIES.contains(&it.names[2]));
    lines.sort_by_key(|it| it.names);
    let pods: Vec<_> = lines.chunk_by(|a, b| a.names[..2] == b.names[..2]).map(pod).collect();
    if pods.is_empty() { Err(Fault::new("has a header but no rows")) } else { Ok(Some(pods)) }
}

/// The sum of its containers' means.
fn pod(lines: &[Line<'_>]) -> PodUsage {
    let containers = lines.chunk_by(|a, b| a.names == b.names);
    let shares = containers.flat_map(|all| all.iter().map(|it| (it, all.len() as f64)));
    let [namespace, pod, _] = lines[0].names;
    PodUsage {
        namespace: (!namespace.is_empty()).then(|| namespace.into()),
        pod: pod.into(),
        cpu: shares.clone().map(|(it, count)| it.cpu / count).sum(),
        memory: shares.map(|(it, count)| it.memory / count).sum(),
    }
}
