//! Finding a span's parent, where the two ends of a call may share an id.

/// The parts of a span that decide which span is its parent.
pub(crate) trait SpanIds {
    type Id: Ord + Copy;
    fn id(&self) -> Self::Id;
    fn parent(&self) -> Option<Self::Id>;
    fn is_server(&self) -> bool;
}

/// The position of the parent of `trace[child]`. `trace` is sorted by id, with server halves last.
///
/// A server half hangs under its client half, and children hang under the server half.
pub(crate) fn parent_of<T: SpanIds>(trace: &[T], child: usize) -> Option<usize> {
    let span = &trace[child];
    if span.is_server() {
        let first = trace.partition_point(|other| other.id() < span.id());
        if !trace[first].is_server() {
            return Some(first);
        }
    }
    last_with_id(trace, span.parent()?)
}

pub(crate) fn last_with_id<T: SpanIds>(trace: &[T], id: T::Id) -> Option<usize> {
    let last = trace.partition_point(|other| other.id() <= id).checked_sub(1)?;
    (trace[last].id() == id).then_some(last)
}
