"""Answers GET for a few fixed paths. However many clients dawdle, it has the same threads."""

import asyncio
import json
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http import HTTPStatus

import structlog

from dcenode.node.config.logs import loggable

Page = tuple[HTTPStatus, str, bytes]  # with its content type

CLIENT_TIMEOUT_S = 5.0
PAGE_TIMEOUT_S = 5.0
MOST_CLIENTS = 32
_LONGEST_REQUEST_BYTES = 16_384

log = structlog.get_logger()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family)


def cause(error: OSError) -> str:
    """Without the address, which `create_server` adds."""
    return os.strerror(error.errno or 0)


@contextmanager
def serving(listening: socket.socket, pages: Mapping[str, Callable[[], Page]]) -> Iterator[None]:
    loop, stopping = asyncio.new_event_loop(), asyncio.Event()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(_Server(pages).serve(listening, stopping))

    thread = threading.Thread(target=run, name="monitoring", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join()


class _Server:
    def __init__(self, pages: Mapping[str, Callable[[], Page]]) -> None:
        self._pages = pages
        self._makers = ThreadPoolExecutor(len(pages), "monitoring")
        self._making: dict[str, asyncio.Future[Page]] = {}
        self._clients: list[asyncio.StreamWriter] = []

    async def serve(self, listening: socket.socket, stopping: asyncio.Event) -> None:
        server = await asyncio.start_server(
            self._attend, sock=listening, limit=_LONGEST_REQUEST_BYTES
        )
        await stopping.wait()
        server.close()
        for client in self._clients:
            client.transport.abort()
        self._makers.shutdown(wait=False)

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The oldest client makes way, so that idle ones cannot lock a probe out.
        self._clients.append(writer)
        if len(self._clients) > MOST_CLIENTS:
            self._clients.pop(0).transport.abort()
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
                request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), CLIENT_TIMEOUT_S)
                writer.write(await self._answer(request.decode("latin-1")))
                writer.close()
                await asyncio.wait_for(writer.wait_closed(), CLIENT_TIMEOUT_S)
        finally:
            writer.transport.abort()
            with suppress(ValueError):
                self._clients.remove(writer)

    async def _answer(self, request: str) -> bytes:
        method, _, rest = request.partition(" ")
        path = rest.partition(" ")[0].partition("?")[0]
        if method not in ("GET", "HEAD"):
            status, kind, body = _problem(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET.")
        elif path not in self._pages:
            status, kind, body = _problem(HTTPStatus.NOT_FOUND, f"Try {' or '.join(self._pages)}.")
        else:
            status, kind, body = await self._page(path)
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n"
            f"Content-Length: {len(body)}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
        )
        return head.encode() + (b"" if method == "HEAD" else body)

    async def _page(self, path: str) -> Page:
        """Clients that ask at the same time share one answer."""
        if path not in self._making or self._making[path].done():
            self._making[path] = asyncio.wrap_future(self._makers.submit(self._make, path))
        try:
            return await asyncio.wait_for(asyncio.shield(self._making[path]), PAGE_TIMEOUT_S)
        except TimeoutError:
            return _problem(HTTPStatus.SERVICE_UNAVAILABLE, "The database or the disk hangs.")

    def _make(self, path: str) -> Page:
        try:
            return self._pages[path]()
        except Exception as error:  # noqa: BLE001 - the server must outlast any fault
            log.error("cannot answer", path=path, cause=loggable(error))
            return _problem(HTTPStatus.INTERNAL_SERVER_ERROR, "See the node's log.")


def _problem(status: HTTPStatus, text: str) -> Page:
    body = json.dumps({"status": "failed", "problems": [text], "warnings": []})
    return status, "application/json", body.encode() + b"\n"
