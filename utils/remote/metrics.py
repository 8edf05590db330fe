"""Prometheus metrics, on a port of their own. No label names a user, workspace or host."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client import start_http_server as start_metrics_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from utils.errors import ConfigError
from utils.handler.budget import budgets_of
from utils.handler.runtime import Runtime
from utils.logs import log
from utils.remote.provider import SealedGrants
from utils.remote.settings import RemoteSettings

_PREFIX = "alpacon_gateway_"
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_MOST_ERROR_CODES = 200  # Alpacon's own codes pass through, so the set has no other end


class _CallCounter(logging.Filter):
    """Counts calls by their audit records, whether or not the log's level shows those."""

    def __init__(self, registry: CollectorRegistry, shown_from: int) -> None:
        super().__init__()
        self._shown_from = shown_from
        self._codes: set[str] = set()
        self._calls = Counter(
            f"{_PREFIX}calls", "Tool calls.", ["tool", "outcome"], registry=registry
        )
        self._errors = Counter(
            f"{_PREFIX}call_errors", "Tool calls that gave an error.", ["code"], registry=registry
        )
        self._seconds = Histogram(
            f"{_PREFIX}call_seconds",
            "A call's time.",
            ["tool"],
            buckets=_SECONDS,
            registry=registry,
        )

    def filter(self, record: logging.LogRecord) -> bool:
        if record.msg == "call":
            self._count(vars(record)["fields"])
        return record.levelno >= self._shown_from

    def _count(self, audit: Mapping[str, Any]) -> None:
        self._calls.labels(audit["tool"], audit["outcome"]).inc()
        self._seconds.labels(audit["tool"]).observe(audit["duration_ms"] / 1000)
        if code := audit.get("error_code"):
            if len(self._codes) < _MOST_ERROR_CODES:
                self._codes.add(code)
            self._errors.labels(code if code in self._codes else "other").inc()


class _Readings(Collector):
    """What other parts count for themselves. It runs in the metrics server's thread."""

    def __init__(self, runtime: Runtime, auth: SealedGrants) -> None:
        self._runtime, self._auth, self._budgets = runtime, auth, budgets_of(runtime)

    def collect(self) -> Iterator[Metric]:
        journal = self._runtime.journal
        held_bytes = sum(budget.held_bytes for budget in self._budgets)
        for name, about, value in (
            ("calls_in_flight", "Tool calls under way.", len(self._runtime.calls)),
            ("large_text_bytes", "The budget for large texts in use.", held_bytes),
            ("journal_up", "Whether the journal last answered.", self._auth.ledger.is_reachable),
        ):
            yield GaugeMetricFamily(_PREFIX + name, about, value)
        for name, about, value in (
            ("journal_transactions", "Transactions begun.", journal.transactions),
            ("journal_failures", "Transactions that failed.", journal.failures),
        ):
            yield CounterMetricFamily(_PREFIX + name, about, value)

        oauth = CounterMetricFamily(
            f"{_PREFIX}oauth_requests", "Requests to sign in.", labels=["endpoint", "outcome"]
        )
        for labels, count in self._auth.outcomes.copy().items():
            oauth.add_metric(labels, count)
        yield oauth

        upstream = CounterMetricFamily(
            f"{_PREFIX}upstream_requests", "To Alpacon, its storage and Auth0.", labels=["outcome"]
        )
        for outcome, count in self._runtime.http.outcomes.copy().items():
            upstream.add_metric([outcome], count)
        yield upstream


@contextlib.contextmanager
def serving_metrics(
    settings: RemoteSettings, runtime: Runtime, auth: SealedGrants
) -> Iterator[None]:
    if settings.metrics_port is None:
        yield
        return
    registry, level = CollectorRegistry(), log.getEffectiveLevel()
    ProcessCollector(registry=registry)
    registry.register(_Readings(runtime, auth))
    counter = _CallCounter(registry, level)
    try:
        server, _ = start_metrics_server(settings.metrics_port, settings.metrics_host, registry)
    except OSError as error:
        raise ConfigError(f"Cannot listen on ALPACON_MCP_METRICS_PORT: {error.strerror}.") from None
    log.addFilter(counter)
    log.setLevel(min(level, logging.INFO))
    try:
        yield
    finally:
        log.setLevel(level)
        log.removeFilter(counter)
        server.shutdown()
        server.server_close()
