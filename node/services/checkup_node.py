"""The doctor's checks of the ports, the model and the device."""

import errno
import os
import socket
import sys
from collections.abc import Iterator

from dcenode.models.errors import InputError
from dcenode.node.config.addresses import host_and_port
from dcenode.node.config.destinations import DicomAddress
from dcenode.node.config.roles import Role
from dcenode.node.config.settings import Settings
from dcenode.node.services import page_server
from dcenode.node.services.checkup_finding import Finding, failed, ok, warning
from dcenode.node.store.records import Record


def port(settings: Settings, processes: list[Record]) -> Iterator[Finding]:
    here = [process for process in processes if process["host"] == socket.gethostname()]
    if Role.RECEIVE in settings.roles and settings.port:
        is_running = any(Role.RECEIVE in process["roles"] for process in here)
        host = str(settings.host)
        yield _unless_ours(host, settings.port, "", is_running) or _running_node(settings)
    if number := settings.monitoring.port:
        host = str(settings.monitoring.host)
        ours = ok("port", f"{host_and_port(host, number)} is in use, and the node is running.")
        yield _unless_ours(host, number, "monitoring.", bool(here)) or ours


def model(settings: Settings) -> Iterator[Finding]:
    if Role.WORK not in settings.roles:
        return
    if settings.model is None:
        yield ok("model", "None is set, so reports have measurements and no probability.")
    else:
        yield _loaded(settings)
    # Importing torch takes seconds, and only a model that has done so uses a GPU.
    if "torch" not in sys.modules or settings.model is None:
        yield ok("device", "CPU; no network is loaded that could use a GPU.")
        return
    from dcenode.models.backbones import best_device

    uses_gpu = best_device().type == "cuda"
    yield ok("device", "A CUDA GPU." if uses_gpu else "CPU; torch finds no CUDA GPU.")


def _loaded(settings: Settings) -> Finding:
    from dcenode.models.model_file import load_model

    assert settings.model
    try:
        loaded = load_model(settings.model)
    except (InputError, OSError) as error:
        return failed(
            "model", f"Cannot load it: {error}.", "Set model to a file from `dcenode train`."
        )
    message = f"{settings.model} loads, with the method {loaded.identity.method}."
    if loaded.trained_on.phantom:
        message += " It was trained on phantoms, so patients get no probability."
        return warning("model", message, "Train one on your own labelled studies.")
    return ok("model", message)


def _unless_ours(host: str, number: int, table: str, is_running: bool) -> Finding | None:
    """Nothing is sent to a port that a stranger holds."""
    where = host_and_port(host, number)
    try:
        page_server.listen(host, number).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE and is_running:
            return None
        remedy = {
            errno.EADDRINUSE: f"Stop the program that has it, or change {table}port.",
            errno.EACCES: f"A port under 1024 needs a privilege: grant it, or change {table}port.",
        }.get(error.errno or 0, f"Set {table}host to an address of this machine.")
        return failed("port", f"Cannot listen on {where}: {os.strerror(error.errno or 0)}.", remedy)
    if is_running:
        message = f"A node is running, but nothing listens on {where}."
        return warning("port", message, "Restart it, if these are to be its settings.")
    return ok("port", f"{where} is free.")


def _running_node(settings: Settings) -> Finding:
    from dcenode.node.net.requestor import Requestor, UnreachableError

    where = host_and_port(str(settings.host), settings.port)
    if settings.peers or (settings.tls and settings.tls.incoming):
        return ok("port", f"{where} is in use, and the node is running. Only a peer can echo it.")
    own = DicomAddress(ae_title=settings.ae_title, host=str(settings.host), port=settings.port)
    try:
        Requestor(settings.model_copy(update={"tls": None}), own).echo()
    except UnreachableError as error:
        if str(error).endswith("Temporary congestion"):  # how a pause is told to senders
            return warning("port", f"The node on {where} is not receiving.", "Resume it.")
        return failed("port", f"The node on {where} fails a C-ECHO: {error}.", "See its log.")
    return ok("port", f"The node on {where} answers a C-ECHO.")
