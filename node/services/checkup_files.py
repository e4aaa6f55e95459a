"""The doctor's checks of the config file, the data folder and the TLS files."""

import os
import shlex
import shutil
import stat
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dcenode.models.errors import InputError
from dcenode.node.config.destinations import WebAddress
from dcenode.node.config.roles import Role
from dcenode.node.config.settings import Settings
from dcenode.node.services.checkup_finding import Finding, failed, ok, warning

_ROOM_FOR_STUDIES_MB = 2000
_RENEW_WITHIN = timedelta(days=30)


def config(settings: Settings, file: Path | None) -> Iterator[Finding]:
    yield ok("config", f"{file} is valid." if file else "No --config: defaults and variables.")
    if file and _has_secrets(settings) and file.stat().st_mode & stat.S_IROTH:
        message = f"{file} may hold a password, and everyone can read it."
        yield warning("config", message, _command("chmod", "o-rwx", file))
    if not settings.destinations:
        yield warning("config", "Reports are kept but not sent.", "Set destinations.")
    if Role.RECEIVE in settings.roles and settings.host.is_loopback and not settings.peers:
        yield ok("config", "Only this machine can send; host and peers let a PACS in.")
    if settings.retention.days is None:
        yield warning(
            "disk", "Nothing is ever deleted, so the disk will fill.", "Set retention.days."
        )


def disk(settings: Settings) -> Iterator[Finding]:
    root = settings.data.absolute()
    nearest = next(path for path in (root, *root.parents) if os.path.exists(path))  # noqa: PTH110
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        remedy = "Run this as the node's user, give that user the folder, or change data."
        yield failed("disk", f"Cannot write in {nearest}: {error.strerror}.", remedy)
        return
    free_mb, reserve_mb = shutil.disk_usage(nearest).free / 1e6, settings.limits.reserve_mb
    space = f"{root} has {free_mb:,.0f} MB free, and limits.reserve_mb is {reserve_mb:,.0f}."
    remedy = "Free some space, or run `dcenode queue purge --older-than 7d`."
    if free_mb < reserve_mb:
        yield failed("disk", f"{space} Objects are refused.", remedy)
    elif free_mb < reserve_mb + _ROOM_FOR_STUDIES_MB:
        yield warning("disk", f"{space} That is room for a few studies.", remedy)
    else:
        yield ok("disk", space)
    if nearest == root:
        yield from _privacy(root)


def tls(settings: Settings) -> Iterator[Finding]:
    if (files := settings.tls) is None:
        return
    try:
        files.context(server=True)
    except InputError as error:
        remedy = "Name readable PEM files, with a key that belongs to the certificate."
        yield failed("tls", f"{error}.", remedy)
        return
    if files.key.stat().st_mode & stat.S_IRWXO:
        yield failed("tls", f"Everyone can use {files.key}.", _command("chmod", "o-rwx", files.key))
    yield _validity(files.certificate, needs_all=True)
    yield _validity(files.trusted, needs_all=False)


def _has_secrets(settings: Settings) -> bool:
    return bool(settings.database) or any(
        one.bearer_token or (isinstance(one.address, WebAddress) and one.address.login)
        for one in settings.destinations
    )


def _privacy(root: Path) -> Iterator[Finding]:
    """The top of the folder is enough to keep others out of all of it."""
    status = root.stat()
    inside = {}
    for path in root.iterdir():
        if path.name != "lost+found" and path.exists():
            inside[path] = path.stat()
    if status.st_mode & stat.S_IRWXO and any(one.st_mode & stat.S_IRWXO for one in inside.values()):
        message = f"Other users can get at files in {root}."
        yield failed("disk", message, _command("chmod", "-R", "o-rwx", root))
    if len({one.st_uid for one in inside.values()}) > 1:
        message = f"The files in {root} have several owners, so the node may not open them all."
        yield failed("disk", message, _command("chown", "-R", "NODE_USER", root))


def _validity(file: Path, *, needs_all: bool) -> Finding:
    """A chain is as good as its worst link, while one stale authority spoils no other."""
    from cryptography import x509

    try:
        certificates = x509.load_pem_x509_certificates(file.read_bytes())
    except ValueError:
        return warning("tls", f"The dates in {file} cannot be read.", "Check them with openssl.")
    now = datetime.now(UTC)
    end = min(one.not_valid_after_utc for one in certificates)
    stale = [
        one
        for one in certificates
        if not one.not_valid_before_utc <= now <= one.not_valid_after_utc
    ]
    if stale:
        verdict = failed if needs_all or len(stale) == len(certificates) else warning
        span = (
            f"{stale[0].not_valid_before_utc:%Y-%m-%d} to {stale[0].not_valid_after_utc:%Y-%m-%d}"
        )
        message = f"{file} has a certificate that is valid only from {span}."
        return verdict("tls", message, "Renew it, and check this machine's clock.")
    message = f"{file} is valid until {end:%Y-%m-%d}."
    return ok("tls", message) if end > now + _RENEW_WITHIN else warning("tls", message, "Renew it.")


def _command(*words: object) -> str:
    return f"Run: {shlex.join(map(str, words))}"
