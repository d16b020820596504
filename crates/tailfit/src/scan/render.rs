//! A scan as a table, as CSV, and as Markdown for a pull request.

use anyhow::Result;
use tailfit_core::Warning;
use tailfit_inputs::escape_formula;
use tailfit_report::figures::{money, tenths};
use tailfit_report::scan::Scan;
use tailfit_report::sizes::{Container, Sizes, Workload, rows};

use crate::text::{Table, Text, printable};

const BACKTEST: &str = "Advised from the first 70% of each history, and scored on the rest:";
/// GitHub refuses a comment of over 65,536 characters.
const MOST_MARKDOWN_BYTES: usize = 50_000;

fn why(container: &Container) -> String {
    match container.risks.join(", ") {
        risks if risks.is_empty() => container.reason.clone(),
        risks => format!("[{risks}] {}", container.reason),
    }
}

pub fn table(text: Text, scan: &Scan) -> Text {
    let containers = Table::of(rows(&scan.workloads))
        .name("CONTAINER", |(workload, it)| workload.label(it))
        .number("CPU", |(_, it)| it.changes()[0].clone())
        .number("MEMORY", |(_, it)| it.changes()[1].clone())
        .number("ITS LIMIT", |(_, it)| it.changes()[2].clone())
        .name("BASIS", |(workload, _)| workload.basis)
        .prose("WHY", |(_, it)| why(it));
    let backtest = Table::of(&scan.backtest)
        .name("RESOURCE", |it| it.resource)
        .name("RULE", |it| it.name)
        .number("UNUSED", |it| tenths(it.slack))
        .number("OVER THE REQUEST", |it| it.exceeded_text());
    text.line(scan.headline())
        .table(containers)
        .lines((!scan.backtest.is_empty()).then_some(BACKTEST))
        .table(backtest)
        .lines(scan.summary())
}

pub fn csv(scan: &Scan) -> Result<String> {
    let sizes = ["cpu_request", "cpu_limit", "memory_request_mib", "memory_limit_mib"];
    let mut writer = csv::Writer::from_writer(Vec::new());
    let first = ["namespace", "kind", "workload", "container", "basis", "replicas", "patched"]
        .map(String::from);
    let all = [sizes.map(String::from), sizes.map(|it| format!("current_{it}"))].concat();
    writer
        .write_record(first.into_iter().chain(all).chain(["risks", "reason"].map(String::from)))?;
    for (workload, container) in rows(&scan.workloads) {
        let Workload { namespace, kind, name, basis, replicas, patched, .. } = workload;
        let names = [
            namespace.as_deref(),
            kind.as_deref(),
            Some(name),
            Some(&container.name),
            Some(*basis),
        ];
        let names = names.map(|it| escape_formula(&printable(it.unwrap_or_default())));
        let numbers = |it: Sizes| {
            let cpu = [it.cpu_request, it.cpu_limit].map(|it| it.map(|it| it.0));
            let memory = [it.memory_request_mib, it.memory_limit_mib].map(|it| it.map(|it| it.0));
            cpu.into_iter().chain(memory).map(|it| it.map(|it| it.to_string()).unwrap_or_default())
        };
        let cells = (names.into_iter())
            .chain([replicas.map(|it| it.to_string()).unwrap_or_default(), patched.to_string()])
            .chain(numbers(container.advised).chain(numbers(container.current.unwrap_or_default())))
            .chain([container.risks.join(" "), escape_formula(&printable(&container.reason))]);
        writer.write_record(cells)?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Makes text that Markdown shows as it is.
fn escaped(text: &str) -> String {
    let one =
        |it: char| if "\\`*_[]<>|#&~@$!".contains(it) { format!("\\{it}") } else { it.into() };
    printable(text).chars().map(one).collect()
}

fn markdown_row(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!(
        "| {} |\n",
        Vec::from_iter(cells.into_iter().map(|it| escaped(it.as_ref()))).join(" | ")
    )
}

/// It has only the containers that change or have a risk.
pub fn markdown(scan: &Scan, warnings: &[Warning]) -> String {
    let mut text = format!("### tailfit: {}\n\n", scan.headline());
    let notes = scan.summary().into_iter().chain(crate::patch::warning_lines(warnings));
    text.extend(notes.map(|it| format!("{}\n\n", escaped(&it))));
    let matters =
        |(_, it): &(&Workload, &Container)| it.current != Some(it.advised) || !it.risks.is_empty();
    let mut listed = rows(&scan.workloads).filter(matters).peekable();
    if listed.peek().is_some() {
        text += "| Container | CPU | Memory | Its limit | Saves a month | Basis | Why |\n|---|--:|--:|--:|--:|---|---|\n";
    }
    while let Some((workload, container)) = listed.next_if(|_| text.len() < MOST_MARKDOWN_BYTES) {
        let [cpu, memory, limit] = container.changes();
        let is_main = workload.containers.first().is_some_and(|it| it.name == container.name);
        let saving = workload.monthly_saving.filter(|_| is_main).map(money).unwrap_or_default();
        text += &markdown_row([
            workload.label(container),
            cpu,
            memory,
            limit,
            saving,
            workload.basis.into(),
            why(container),
        ]);
    }
    text.extend(
        Some(listed.count())
            .filter(|it| *it > 0)
            .map(|more| format!("\n{more} more are in `-o csv`.\n")),
    );
    if !scan.backtest.is_empty() {
        text += &format!(
            "\n{BACKTEST}\n\n| Resource | Rule | Unused | Over the request |\n|---|---|--:|--:|\n"
        );
        let scores = scan.backtest.iter();
        text.extend(scores.map(|it| {
            markdown_row([it.resource, it.name, &tenths(it.slack), &it.exceeded_text()])
        }));
    }
    text
}
