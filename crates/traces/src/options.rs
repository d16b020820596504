//! What the user and the manifests say about how to read traces.

use tailfit_core::Nanos;
use tailfit_core::matching::Matcher;

use crate::Class;

/// Options for reading traces.
#[derive(Clone, Copy, Default)]
pub struct ReadOptions<'a> {
    /// Keep only the traces that reach this namespace.
    pub namespace: Option<&'a str>,
    /// The workloads. Calls to their probes' paths are not counted as requests.
    pub matcher: Matcher<'a>,
    /// The services at which requests begin. If empty, they are inferred from the traces.
    pub entries: &'a [String],
    /// Parts of the names of root spans, each with the class to give them. The last that fits wins.
    pub classes: &'a [(String, Class)],
    /// The time in which every pod was warm. Other traces are left out, if it has enough.
    pub warm: Option<[Nanos; 2]>,
}
