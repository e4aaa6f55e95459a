"""Checks all that a node needs, and changes nothing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dcenode.models.errors import InputError
from dcenode.node.config.settings import load_settings
from dcenode.node.services import checkup_files, checkup_node, checkup_peers, checkup_queue
from dcenode.node.services.checkup_finding import Finding, failed


def check_up(config: Path | None, timeout_s: float, **overrides: object) -> Iterator[Finding]:
    try:
        settings = load_settings(config, **overrides)
    except InputError as error:
        yield failed("config", str(error), "Correct it; `dcenode init FILE` shows every setting.")
        return
    capped = {
        name: min(getattr(settings.timeouts, name), timeout_s)
        for name in ("connect_s", "acse_s", "dimse_s", "network_s")
    }
    impatient = settings.model_copy(
        update={"timeouts": settings.timeouts.model_copy(update=capped)}
    )
    calls = checkup_peers.calls(impatient)
    with ThreadPoolExecutor(len(calls) + 1) as pool:  # dead peers are waited for together
        answers = [pool.submit(call) for call in calls]
        yield from checkup_files.config(settings, config)
        yield from checkup_files.disk(settings)
        findings, processes = checkup_queue.database(settings)
        yield from findings
        yield from checkup_node.port(impatient, processes)
        yield from checkup_files.tls(settings)
        yield from checkup_node.model(settings)
        for answer in answers:
            yield answer.result()
