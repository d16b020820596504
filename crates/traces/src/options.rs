//! What the user and the manifests say about how to read traces.

use tailfit_core::matching::Matcher;

use crate::Class;

/// What is known beside the traces, and decides how they are read.
#[derive(Clone, Copy, Default)]
pub struct Reading<'a> {
    /// The namespace to keep to.
    pub namespace: Option<&'a str>,
    /// The workloads, whose probes are no requests.
    pub matcher: Matcher<'a>,
    /// The services at which requests begin. Empty leaves that to the traces.
    pub entries: &'a [String],
    /// Parts of the names of root spans, each with the class to give them. The last that fits wins.
    pub classes: &'a [(String, Class)],
}
