"""OpenTelemetry spans, which are exported if its usual variables ask for that. Otherwise its SDK is never imported.

The provider is Descant's own and not the global one, so no library adds spans that might hold users' text.
"""

import os
import threading
import time
from collections.abc import Mapping
from importlib.metadata import entry_points, version
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runtime.errors import StartupError

Attributes = Mapping[str, Any]
"""Those that are None are left out."""
_PROPAGATOR = TraceContextTextMapPropagator()
_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class Span:
    """Times are those of `time.monotonic`."""

    def __init__(self, tracer: trace.Tracer, span: trace.Span) -> None:
        self._tracer = tracer
        self._span = span

    @property
    def traceparent(self) -> str:
        headers: dict[str, str] = {}
        _PROPAGATOR.inject(headers, trace.set_span_in_context(self._span))
        return headers["traceparent"]

    def child(self, name: str, began_at: float | None = None) -> "Span":
        context = trace.set_span_in_context(self._span)
        return Span(self._tracer, self._tracer.start_span(name, context, start_time=_nanoseconds(began_at)))

    def rename(self, name: str) -> None:
        self._span.update_name(name)

    def end(self, attributes: Attributes, error: str | None = None, at: float | None = None) -> None:
        """`error` is a code, never a message."""
        attributes = {**attributes, "error.type": error}
        self._span.set_attributes({name: value for name, value in attributes.items() if value is not None})
        if error:
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end(_nanoseconds(at))


class SpanExport:
    def __init__(self, exporter_names: list[str]) -> None:
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        defaults = Resource.create({"service.name": "descant", "service.version": version("descant")})
        self._provider = TracerProvider(resource=defaults.merge(OTELResourceDetector().detect()))
        for name in exporter_names:
            self._provider.add_span_processor(BatchSpanProcessor(_exporter(name)))
        self._tracer = self._provider.get_tracer("descant")

    @classmethod
    def from_environment(cls) -> "SpanExport | None":
        names = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if _otlp_variable("ENDPOINT") else "none")
        if names == "none" or os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
            return None
        try:
            return cls([name.strip() for name in names.split(",")])
        except ValueError as error:
            raise StartupError(f"an OTEL_ variable is wrong: {error}") from error

    def begin_request(self, traceparent: str | None) -> Span:
        """It gets its name when it ends, since its route is not known yet."""
        context = _PROPAGATOR.extract({"traceparent": traceparent or ""}, Context())
        return Span(self._tracer, self._tracer.start_span("request", context, trace.SpanKind.SERVER))

    def close(self, seconds: float) -> None:
        """Blocks while it sends the last spans. The SDK has no such limit, and the event loop waits for its threads."""
        sending = threading.Thread(target=self._provider.shutdown, daemon=True)
        sending.start()
        sending.join(seconds)


def _exporter(name: str) -> Any:
    if name == "otlp":
        protocol = _otlp_variable("PROTOCOL") or "http/protobuf"
        if protocol not in _OTLP_EXPORTERS:
            raise ValueError(f"the protocol {protocol!r} is neither {' nor '.join(_OTLP_EXPORTERS)}")
        name = _OTLP_EXPORTERS[protocol]
    for exporter in entry_points(group="opentelemetry_traces_exporter", name=name):
        return exporter.load()()
    raise ValueError(f"no exporter named {name!r} is installed")


def _otlp_variable(ending: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{ending}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{ending}")


def _nanoseconds(moment: float | None) -> int | None:
    return None if moment is None else time.time_ns() - int((time.monotonic() - moment) * 1e9)
