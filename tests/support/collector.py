"""An OpenTelemetry collector that takes spans over OTLP's HTTP."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.servers import eventually


@dataclass
class Span:
    service: str
    trace: str
    id: str
    parent: str
    name: str
    seconds: float
    attributes: dict


class Collector:
    def __init__(self):
        self.spans = []
        self.received = b""
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                collector._take(self.rfile.read(int(self.headers["content-length"])))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def trace(self, trace_id, last_name):
        """Its spans, once the one of that name has come."""
        eventually(lambda: any((span.trace, span.name) == (trace_id, last_name) for span in self.spans))
        return [span for span in self.spans if span.trace == trace_id]

    def _take(self, body):
        self.received += body
        for source in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _attributes(source.resource)["service.name"]
            for span in (span for scope in source.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                seconds = (span.end_time_unix_nano - span.start_time_unix_nano) / 1e9
                self.spans.append(Span(service, *ids, span.name, seconds, _attributes(span)))


def _attributes(holder):
    return {attribute.key: _value(attribute.value) for attribute in holder.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return [*map(_value, value.array_value.values)] if kind == "array_value" else kind and getattr(value, kind)
