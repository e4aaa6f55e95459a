"""Sends objects to one destination by DICOMweb STOW-RS."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from io import BytesIO

import requests
from pydicom import Dataset, uid

from dcenode.node.config.destinations import Destination, WebAddress
from dcenode.node.config.settings import Settings
from dcenode.node.net.requestor import UnreachableError
from dcenode.node.net.sender import NotStoredError

_MULTIPART = 'multipart/related; type="application/dicom"'
_ABOUT_THE_OBJECT = {400, 409, 413, 415, 500}  # an object that a server trips over blocks no other


class WebSender:
    def __init__(self, settings: Settings, destination: Destination, address: WebAddress) -> None:
        self._url = f"{address}/studies"
        self._login = address.login
        self._timeouts_s = (settings.timeouts.connect_s, settings.timeouts.dimse_s)
        self._token = destination.bearer_token

    @contextmanager
    def connected(self, sop_classes: Iterable[uid.UID]) -> Iterator[Callable[[Dataset], None]]:
        with requests.Session() as session:
            session.auth = self._login
            if self._token:
                session.headers["Authorization"] = f"Bearer {self._token.get_secret_value()}"
            yield partial(self._store, session)

    def interrupt(self) -> None:
        """A request cannot be cut short; it ends with the process, or at its time-out."""

    def _store(self, session: requests.Session, dataset: Dataset) -> None:
        boundary, body = uuid.uuid4().hex, BytesIO()
        dataset.save_as(body, enforce_file_format=True)
        head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        try:
            response = session.post(
                self._url,
                data=head + body.getvalue() + f"\r\n--{boundary}--".encode(),
                headers={
                    "Accept": "application/dicom+json",
                    "Content-Type": f"{_MULTIPART}; boundary={boundary}",
                },
                timeout=self._timeouts_s,
                allow_redirects=False,  # it could lead elsewhere, or to a login page that says 200
            )
        except requests.exceptions.SSLError as error:
            raise UnreachableError("its TLS certificate or settings were not accepted") from error
        except requests.RequestException as error:
            raise UnreachableError(
                f"cannot connect, or no answer ({type(error).__name__})"
            ) from error
        answer = f"it answered with HTTP status {response.status_code}"
        if response.status_code in _ABOUT_THE_OBJECT:
            raise NotStoredError(answer)
        if response.status_code not in (HTTPStatus.OK, HTTPStatus.ACCEPTED):
            raise UnreachableError(answer)
        if not _confirms(response, dataset.SOPInstanceUID):
            raise NotStoredError(f"{answer}, but did not confirm that it stored the object")


def _confirms(response: requests.Response, instance_uid: str) -> bool:
    try:
        result = Dataset.from_json(response.json())
    except (AttributeError, KeyError, TypeError, ValueError):
        return False
    stored = result.get("ReferencedSOPSequence") or []
    return any(item.get("ReferencedSOPInstanceUID") == instance_uid for item in stored)
