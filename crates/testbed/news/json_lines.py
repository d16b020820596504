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


if __name__ == "__main__":
    for group in ExportTraceServiceRequest.FromString(sys.stdin.buffer.read()).resource_spans:
        text = json_format.MessageToJson(group, use_integers_for_enums=True)
        line = {"resourceSpans": [json.loads(text, object_hook=with_hex_ids)]}
        print(json.dumps(line, separators=(",", ":")))
