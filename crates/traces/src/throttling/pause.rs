//! The stretches of a request in which its pod may have been throttled.

use tailfit_core::{Name, Nanos, Span};

/// The phase drifts slowly against the wall clock, so each half hour is judged separately.
const EPOCH: i64 = 30 * 60 * 1_000_000_000;

/// Where a request spent a pause.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum PauseKind {
    /// In the service's own time.
    Own,
    /// Waiting for a database or the like.
    Outside,
    /// Between a client span and its server span.
    Gap,
}

/// One pod during one epoch. Each has a phase of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PodEpoch {
    pub service: Name,
    pub instance: u32,
    pub epoch: i64,
}

impl PodEpoch {
    pub fn of(span: &Span, origin: Nanos) -> Self {
        let epoch = (span.start - origin).0 / EPOCH;
        Self { service: span.service, instance: span.instance, epoch }
    }
}

/// Pauses that should be about equally long: those of one operation.
pub(crate) type Group = (Name, Name, PauseKind);

fn group(span: &Span, kind: PauseKind) -> Group {
    (span.service, span.operation, kind)
}

/// A stretch of one request that may be a stall. It ends at `during.1`, or for a gap perhaps at the
/// call's `served`.
pub(crate) struct Pause {
    pub group: Group,
    pub pod: PodEpoch,
    pub length: Nanos,
    pub during: (Nanos, Nanos),
    pub call: Option<CallTimes>,
}

#[derive(Clone, Copy)]
pub(crate) struct CallTimes {
    pub caller: PodEpoch,
    pub served: Nanos,
}

impl Pause {
    pub fn of_gap(
        origin: Nanos,
        caller: &Span,
        during: (Nanos, Nanos),
        server: &Span,
        length: Nanos,
    ) -> Self {
        let call = Some(CallTimes { caller: PodEpoch::of(caller, origin), served: server.start });
        let (group, pod) = (group(server, PauseKind::Gap), PodEpoch::of(server, origin));
        Self { group, pod, length, during, call }
    }

    pub fn of_own(origin: Nanos, entry: &Span, kind: PauseKind, during: (Nanos, Nanos)) -> Self {
        let length = during.1 - during.0;
        let (group, pod) = (group(entry, kind), PodEpoch::of(entry, origin));
        Self { group, pod, length, during, call: None }
    }

    /// Pauses of one group and about one length, which are equally likely to be stalls.
    pub fn class(&self) -> (Group, u32) {
        (self.group, self.length.0.max(1).ilog2())
    }

    /// Whether most of a gap came before the server's span rather than after.
    pub fn held_inbound(&self) -> bool {
        self.call.is_some_and(|call| call.served - self.during.0 > Nanos(self.length.0 / 2))
    }

    /// The stretch in which the request was held.
    pub fn held(&self) -> (Nanos, Nanos) {
        match self.call {
            Some(call) if self.held_inbound() => (self.during.0, call.served),
            _ => (self.during.1 - self.length, self.during.1),
        }
    }
}
