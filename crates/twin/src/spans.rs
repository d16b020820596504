//! The spans that traced requests would have recorded.

use tailfit_core::{Nanos, Span, SpanId, SpanKind, SpanSink, TraceId};

use crate::compiled_app::CompiledApp;

/// Readers take a time of zero for a missing one, so spans are dated from 2024.
const EPOCH: i64 = 1_704_067_200_000_000_000;

/// A finished visit of a traced request.
pub(crate) struct TracedVisit {
    pub request_key: u64,
    pub first_visit: u32,
    pub number: u32,
    pub pod: u32,
    pub caller_pod: u32,
    pub arrived: i64,
    /// When its handler first ran. A throttled pod cannot open a span.
    pub began: i64,
    pub ended: i64,
}

impl TracedVisit {
    /// Writes the callee's span, and the caller's span around it.
    pub fn write(&self, compiled_app: &CompiledApp, traced_share: f64, sink: &mut dyn SpanSink) {
        let info = |number: u32| &compiled_app.visits[(self.first_visit + number) as usize];
        let visit = info(self.number);
        let server_id = |number: u32| SpanId(2 * u64::from(number) + 2);
        let client_id = SpanId(2 * u64::from(self.number) + 1);
        let mut span = |service: usize, pod: u32, (start, end): (i64, i64), (id, parent), kind| {
            let span = Span {
                trace: TraceId(0, self.request_key.max(1)),
                id,
                parent,
                service: sink.service(&compiled_app.services[service].name),
                instance: pod.wrapping_add(1),
                operation: sink.operation(&visit.operation),
                kind,
                start: Nanos(EPOCH + start),
                duration: Some(Nanos(end - start)),
                sampled: Some(traced_share as f32),
                ..Span::default()
            };
            sink.push(span);
        };
        let own_id = server_id(self.number);
        let Some(caller_number) = visit.caller_number else {
            // As a gateway would record it, with the wait for CPU inside.
            let times = (self.arrived, self.ended);
            return span(visit.service, self.pod, times, (own_id, None), SpanKind::Server);
        };
        let (kinds, outer) = match visit.network {
            Some(way) => {
                ((SpanKind::Client, SpanKind::Server), (self.arrived - way, self.ended + way))
            }
            None => ((SpanKind::Producer, SpanKind::Consumer), (self.arrived, self.arrived)),
        };
        let caller_ids = (client_id, Some(server_id(caller_number)));
        span(info(caller_number).service, self.caller_pod, outer, caller_ids, kinds.0);
        span(visit.service, self.pod, (self.began, self.ended), (own_id, Some(client_id)), kinds.1);
    }
}
