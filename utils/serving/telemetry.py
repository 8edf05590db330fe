"""Sending OpenTelemetry spans somewhere."""

from utils.config.settings import Settings
from utils.logs import log


def start_telemetry(settings: Settings) -> None:
    """fastmcp makes the spans; this only gives them somewhere to go."""
    if not settings.otel_endpoint:
        return
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        # The variable is often set machine-wide, for other programs.
        log.warning("OTEL_EXPORTER_OTLP_ENDPOINT is set, but the `otel` extra is not installed.")
        return
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
