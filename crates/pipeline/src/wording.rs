//! Turns errors and diagnostics into text, with the caller's names for the inputs.

use tailfit_core::Warning;

use crate::{Diagnostic, Error, Input, Remedy};

/// The flags that lower crates name in their messages. A longer form comes before its prefix.
const FLAGS: [(&str, Input); 11] = [
    ("--map SERVICE=WORKLOAD", Input::ServiceMap),
    ("--map SERVICE=NAMESPACE/NAME", Input::ServiceMap),
    ("--map", Input::ServiceMap),
    ("--class", Input::RootClass),
    ("--entry", Input::Entry),
    ("--max-traces", Input::MaxTraces),
    ("--metrics", Input::Metrics),
    ("--namespace", Input::Namespace),
    ("--queries", Input::Queries),
    ("--service", Input::Entry),
    ("--since", Input::History),
];

/// The caller's name for each input, such as a flag or a field. Advice about an input that has no
/// name is left out.
#[derive(Clone, Copy)]
pub struct Wording(pub fn(Input) -> Option<&'static str>);

impl Wording {
    /// Each diagnostic as a code and a message.
    pub fn warnings(self, diagnostics: &[Diagnostic]) -> Vec<Warning> {
        diagnostics.iter().map(|it| Warning::new(it.code, self.diagnostic(it))).collect()
    }

    /// The cause, and then the remedy.
    pub fn diagnostic(self, diagnostic: &Diagnostic) -> String {
        self.advise(&diagnostic.cause, diagnostic.remedy.clone())
    }

    /// The error with all its causes, and then the remedy.
    pub fn error(self, error: &Error) -> String {
        let chain = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
        self.advise(&Vec::from_iter(chain.map(ToString::to_string)).join(": "), error.remedy())
    }

    pub(crate) fn advise(self, cause: &str, remedy: impl Into<Option<Remedy>>) -> String {
        let advice = remedy.into().and_then(|it| match it.input {
            Some(input) => Some(it.text.replacen("{}", self.0(input)?, 1)),
            None => Some(it.text),
        });
        let separator = if cause.ends_with('.') { " " } else { "; " };
        Vec::from_iter([self.text(cause)].into_iter().chain(advice)).join(separator)
    }

    /// Translates the flags in a message of a lower crate.
    pub fn text(self, message: &str) -> String {
        FLAGS.iter().fold(message.to_owned(), |message, (flag, input)| match self.0(*input) {
            Some(name) if name.starts_with("--") => message,
            Some(name) => message.replace(flag, name),
            None => without_advice(&message, flag).unwrap_or(message),
        })
    }
}

/// Removes the clause that names `flag`. The first clause always stays, since it is the cause.
fn without_advice(message: &str, flag: &str) -> Option<String> {
    let (before, after) = message.rsplit_once(flag)?;
    let start = before.rfind(". ").max(before.rfind("; "))?;
    let end = after.find(". ").unwrap_or(after.trim_end_matches('.').len());
    Some(format!("{}{}", &before[..start], &after[end..]))
}
