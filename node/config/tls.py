"""DICOM TLS. Each end shows a certificate, and checks the other's."""

import ssl
from pathlib import Path
from typing import NoReturn

from dcenode.models.errors import InputError
from dcenode.node.config.destinations import DicomAddress
from dcenode.node.config.tables import Table

FILES = ("certificate", "key", "trusted")
_TLS_12_CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20:DHE+AESGCM"  # as BCP 195 asks


class Tls(Table):
    certificate: Path
    key: Path
    trusted: Path
    incoming: bool = True
    plain: tuple[DicomAddress, ...] = ()

    def context(self, *, server: bool) -> ssl.SSLContext:
        """Reads the files anew. The system's authorities are never trusted."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(_TLS_12_CIPHERS)
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a peer's own certificate will do
        try:
            context.load_verify_locations(self.trusted)
        except OSError as error:
            raise _unusable(f"tls.trusted ({self.trusted})", error) from error
        try:
            context.load_cert_chain(self.certificate, self.key, password=self._no_password)
        except OSError as error:
            files = f"tls.certificate ({self.certificate}) with tls.key ({self.key})"
            raise _unusable(files, error) from error
        return context

    def _no_password(self) -> NoReturn:
        raise InputError(f"tls.key ({self.key}) is encrypted: store it without a pass phrase")


def tls_problem(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return error.verify_message
    if isinstance(error, ssl.SSLError):
        return (error.reason or "not in PEM format").lower().replace("_", " ")
    return error.strerror or "no answer"


def _unusable(what: str, error: OSError) -> InputError:
    return InputError(f"Cannot use {what}: {tls_problem(error)}")
