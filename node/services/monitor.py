"""Serves the metrics and the health endpoint."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

import structlog

from dcenode.models.errors import InputError
from dcenode.node.config.addresses import host_and_port
from dcenode.node.config.settings import Settings
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder

log = structlog.get_logger()


@contextmanager
def monitoring(
    settings: Settings, database: Database, folder: DataFolder, process_id: str
) -> Iterator[None]:
    host, port = str(settings.monitoring.host), settings.monitoring.port
    if port is None:
        yield
        return

    from prometheus_client import CONTENT_TYPE_LATEST

    from dcenode.node.services import page_server
    from dcenode.node.services.health import health
    from dcenode.node.services.metrics import metrics_text

    def metrics_page() -> page_server.Page:
        return HTTPStatus.OK, CONTENT_TYPE_LATEST, metrics_text(settings, database, folder)

    def health_page() -> page_server.Page:
        found = health(settings, database, folder, process_id)
        status = HTTPStatus.SERVICE_UNAVAILABLE if found["problems"] else HTTPStatus.OK
        return status, "application/json", json.dumps(found).encode() + b"\n"

    try:
        listening = page_server.listen(host, port)
    except OSError as error:
        raise InputError(
            f"Cannot serve metrics on {host_and_port(host, port)}: {page_server.cause(error)}. "
            "Change monitoring.host or monitoring.port"
        ) from error
    with (
        listening,
        page_server.serving(listening, {"/metrics": metrics_page, "/health": health_page}),
    ):
        log.info("monitoring", address=f"http://{host_and_port(*listening.getsockname()[:2])}")
        yield
