//! A patch as text, with the warnings and the reasons as comments.

use tailfit_core::Warning;
use tailfit_pipeline::plan::Document;

use crate::text::printable;

const HOW_TO_APPLY: [&str; 4] = [
    "For Kustomize or `kubectl patch`. Not for `kubectl apply`, which can delete the fields left out.",
    "It uses the final names of objects, after any namespace or namePrefix. So give it an overlay of its own:",
    "  resources: [../YOUR-OVERLAY]",
    "  patches: [{path: patch.yaml}]",
];

pub fn comments(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("# {}\n", printable(&line))).collect()
}

pub fn warning_lines(warnings: &[Warning]) -> impl Iterator<Item = String> {
    warnings.iter().map(|it| format!("Warning: {}", it.message))
}

/// `summary` comes first.
pub fn text(
    summary: impl IntoIterator<Item = String>,
    warnings: &[Warning],
    documents: &[Document],
) -> String {
    let header =
        summary.into_iter().chain(warning_lines(warnings)).chain(HOW_TO_APPLY.map(Into::into));
    let document = |it: &Document| comments(it.reason.clone()) + &it.yaml;
    comments(header) + &Vec::from_iter(documents.iter().map(document)).join("---\n")
}
