//! The output of `kubectl top pods`, with any of `--containers`, `--all-namespaces`, `--sum`,
//! `--show-swap` and `--no-headers`.

use tailfit_core::naming::owner_of;
use tailfit_core::{Cores, Mebibytes, PodUsage};

use crate::error::{Fault, InputError};
use crate::table::MAX_TITLE_ROWS;
use crate::{Source, quantity};

/// The words of a line, and its number.
type Numbered<'a> = (usize, Vec<&'a str>);

/// How many names stand before the CPU and the memory, if this is a header.
fn header_names(words: &[&str]) -> Option<usize> {
    let is_cpu = |it: &[&str]| {
        it[0].eq_ignore_ascii_case("CPU(cores)") && it[1].eq_ignore_ascii_case("MEMORY(bytes)")
    };
    words.windows(2).position(is_cpu).filter(|count| *count > 0)
}

/// How many names stand before the CPU and the memory in a row. kubectl always writes those as
/// millicores and mebibytes.
fn row_names(words: &[&str]) -> Option<usize> {
    let has_unit =
        |word: &str, unit| word.strip_suffix(unit).is_some_and(|it| it.parse::<u64>().is_ok());
    words.windows(2).position(|it| has_unit(it[0], "m") && has_unit(it[1], "Mi"))
}

/// `--sum` ends the output with a rule, and totals that have no name.
fn is_total(words: &[&str]) -> bool {
    row_names(words) == Some(0) || words.iter().all(|it| it.bytes().all(|byte| byte == b'_'))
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

    /// Infers the columns of output with no header. Of two names, the generated one is the pod's.
    fn shown_by(rows: &[Numbered<'_>]) -> Result<Option<Self>, Fault> {
        let pods_in = |column: usize| {
            let names = rows.iter().filter_map(|(_, words)| words.get(column));
            names.filter(|name| owner_of(name) != **name).count()
        };
        let (has_namespaces, has_containers) = match rows.first().and_then(|it| row_names(&it.1)) {
            Some(1) => (false, false),
            Some(2) if pods_in(0) == pods_in(1) => {
                return Err(Fault::new(
                    "has two columns of names, which could be namespace and pod, or pod and container; save the output of kubectl top with its header",
                ));
            }
            Some(2) => (pods_in(1) > pods_in(0), pods_in(0) > pods_in(1)),
            Some(3) => (true, true),
            _ => return Ok(None),
        };
        Ok(Some(Self { has_namespaces, has_containers }))
    }

    fn read<'a>(self, words: &[&'a str]) -> Result<Line<'a>, String> {
        let count = 1 + usize::from(self.has_namespaces) + usize::from(self.has_containers);
        // A third amount is swap.
        let Some((names, [cpu, memory] | [cpu, memory, _])) = words.split_at_checked(count) else {
            let (found, wanted) = (words.len(), count + 2);
            return Err(format!("has {found} columns, and kubectl top pods would write {wanted}"));
        };
        let mut names = names.iter().copied();
        let names = [self.has_namespaces, true, self.has_containers]
            .map(|is_there| is_there.then(|| names.next()).flatten().unwrap_or_default());
        let amount = |text: &str| {
            let amount = quantity::parse(text).filter(|it| *it < 1e15);
            amount.ok_or(format!("{text:?} is not a quantity"))
        };
        Ok(Line { names, cpu: Cores(amount(cpu)?), memory: Mebibytes::from_bytes(amount(memory)?) })
    }
}

/// Returns `None` if the text is not from `kubectl top`. A pod that is listed several times gets
/// its mean.
pub fn read_top(source: &Source) -> Result<Option<Vec<PodUsage>>, InputError> {
    source.parse_text(parse)
}

fn parse(text: &str) -> Result<Option<Vec<PodUsage>>, Fault> {
    let words = text.lines().map(|it| Vec::from_iter(it.split_whitespace()));
    let rows: Vec<Numbered<'_>> = (1..).zip(words).filter(|(_, words)| !is_total(words)).collect();
    let header = rows.iter().take(MAX_TITLE_ROWS).position(|it| header_names(&it.1).is_some());
    let columns = match header {
        Some(at) => Some(Columns::named_by(&rows[at].1)),
        None => Columns::shown_by(&rows)?,
    };
    let Some(mut columns) = columns else { return Ok(None) };
    let mut lines = Vec::new();
    for (number, words) in &rows[header.unwrap_or(0)..] {
        let fault = |cause| Fault::at(format!("line {number}"), cause);
        match header_names(words) {
            Some(_) => columns = Columns::named_by(words),
            None => lines.push(columns.read(words).map_err(fault)?),
        }
    }
    lines.sort_by_key(|it| it.names);
    let pods: Vec<_> = lines.chunk_by(|a, b| a.names == b.names).map(mean).collect();
    if pods.is_empty() { Err(Fault::new("has a header but no rows")) } else { Ok(Some(pods)) }
}

fn mean(lines: &[Line<'_>]) -> PodUsage {
    let ([namespace, pod, container], readings) = (lines[0].names, lines.len());
    let stated = |name: &str| (!name.is_empty()).then(|| name.to_owned());
    PodUsage {
        namespace: stated(namespace),
        pod: pod.into(),
        container: stated(container),
        cpu: lines.iter().map(|it| it.cpu).sum::<Cores>() / readings as f64,
        memory: lines.iter().map(|it| it.memory).sum::<Mebibytes>() / readings as f64,
        readings,
    }
}
