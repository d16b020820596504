"""Turns the collector's protobuf into the lines that the Collector's file exporter writes."""

import base64
import json
import sys
from typing import Any

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def with_hex_ids(fields: dict[str, Any]) -> dict[str, Any]:
    ids = [key for key in ("traceId", "spanId", "parentSpanId") if key in fields]
    return fields | {key: base64.b64decode(fields[key]).hex() for key in ids}


def drop_partial_traces(groups: Any) -> None:
    """A trace that began before the recording did has no root span in it."""
    scopes = [scope for group in groups for scope in group.scope_spans]
    spans = [span for scope in scopes for span in scope.spans]
    whole = {span.trace_id for span in spans if not span.parent_span_id}
    for scope in scopes:
        kept = [span for span in scope.spans if span.trace_id in whole]
        del scope.spans[:]
        scope.spans.extend(kept)


if __name__ == "__main__":
    groups = ExportTraceServiceRequest.FromString(sys.stdin.buffer.read()).resource_spans
    drop_partial_traces(groups)
    for group in groups:
        text = json_format.MessageToJson(group, use_integers_for_enums=True)
        line = {"resourceSpans": [json.loads(text, object_hook=with_hex_ids)]}
        print(json.dumps(line, separators=(",", ":")))
