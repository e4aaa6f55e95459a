"""The doctor's calls on the destinations and archives. Nothing is stored or fetched."""

from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus

import requests
from pydicom import uid
from pynetdicom.presentation import build_context

from dcenode.models.errors import InputError
from dcenode.node.config.destinations import Destination, DicomAddress, WebAddress
from dcenode.node.config.outputs import ObjectKind
from dcenode.node.config.settings import Settings
from dcenode.node.net import query
from dcenode.node.net.contexts import COMMITMENT_CLASS
from dcenode.node.net.requestor import Requestor, UnreachableError
from dcenode.node.net.sender import SYNTAXES
from dcenode.node.services.checkup_finding import Finding, failed, ok, warning

_VERIFICATION = uid.UID("1.2.840.10008.1.1")
_NO_SUCH_STUDY = "2.25.0"

Wanted = Mapping[uid.UID, str]  # each SOP class, and what else to do if the peer refuses it


def result_classes(settings: Settings) -> dict[ObjectKind, uid.UID]:
    return {
        "report": uid.ComprehensiveSRStorage if settings.plain_sr else uid.Comprehensive3DSRStorage,
        "key-image": uid.SecondaryCaptureImageStorage,
        "kinetic-map": uid.SegmentationStorage,
        "pdf": uid.EncapsulatedPDFStorage,
    }


def calls(settings: Settings) -> list[Callable[[], Finding]]:
    found: list[Callable[[], Finding]] = []
    for name, destination in {str(one): one for one in settings.destinations}.items():
        if isinstance(address := destination.address, WebAddress):
            found.append(partial(_web, settings, destination, address))
            continue
        wanted = {
            sop_class: "set plain_sr = true"
            if sop_class == uid.Comprehensive3DSRStorage
            else f'take "{kind}" out of its objects'
            for kind, sop_class in result_classes(settings).items()
            if kind in settings.routes[name]
        }
        found.append(partial(_dicom, settings, "destination", address, wanted))
    if pull := settings.pull:
        fetching = query.GET_CLASS if pull.method == "get" else query.MOVE_CLASS
        wanted = {query.FIND_CLASS: "change pull.address", fetching: "change pull.method"}
        found.append(partial(_dicom, settings, "pull", pull.address, wanted))
    if archive := settings.retention.commitment:
        wanted = {COMMITMENT_CLASS: "change retention.commitment"}
        found.append(partial(_dicom, settings, "commitment", archive, wanted))
    return found


def _dicom(settings: Settings, check: str, peer: DicomAddress, wanted: Wanted) -> Finding:
    contexts = [build_context(one, list(SYNTAXES)) for one in (_VERIFICATION, *wanted)]
    try:
        with Requestor(settings, peer).associated(contexts) as association:
            accepted = {context.abstract_syntax for context in association.accepted_contexts}
            echoes = _VERIFICATION in accepted and association.send_c_echo().get("Status") == 0
    except (UnreachableError, RuntimeError) as error:
        cause = error if isinstance(error, UnreachableError) else "it ended the association"
        remedy = (
            f"Check its address and any firewall, and that it admits {settings.ae_title} from this "
            "machine." + " If it has no TLS, add it to tls.plain." * bool(settings.tls)
        )
        if isinstance(error.__cause__, InputError):
            remedy = "Mend the node's TLS files first."
        return failed(check, f"{peer}: {cause}.", remedy)
    if refused := [one for one in wanted if one not in accepted]:
        message = f"{peer} does not accept {', '.join(one.name for one in refused)}."
        return failed(
            check, message, f"Allow it there, or {' and '.join(map(wanted.__getitem__, refused))}."
        )
    if not echoes:
        message = f"{peer} accepts what the node needs, but fails a C-ECHO."
        return warning(check, message, f"Allow {settings.ae_title} to use Verification there.")
    return ok(check, f"{peer} answers a C-ECHO, and accepts what the node needs.")


def _web(settings: Settings, destination: Destination, address: WebAddress) -> Finding:
    """Searches for a study that cannot exist."""
    check, token = "destination", destination.bearer_token
    bearer = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    try:
        with requests.get(
            f"{address}/studies",
            params={"StudyInstanceUID": _NO_SUCH_STUDY, "limit": "1"},
            auth=address.login,
            headers={"Accept": "application/dicom+json"} | bearer,
            timeout=(settings.timeouts.connect_s, settings.timeouts.dimse_s),
            allow_redirects=False,
            stream=True,
        ) as response:
            status, kind = response.status_code, response.headers.get("Content-Type", "")
    except requests.exceptions.SSLError:
        remedy = "Name its certificate authority's file in REQUESTS_CA_BUNDLE."
        return failed(check, f"{address}: its TLS certificate was not accepted.", remedy)
    except (requests.RequestException, OSError, UnicodeError):
        remedy = "Check that it is running, its URL, and any proxy or firewall."
        return failed(check, f"{address}: cannot connect, or no answer.", remedy)
    if status == HTTPStatus.NO_CONTENT or (status == HTTPStatus.OK and "json" in kind):
        return ok(check, f"{address} answers a DICOMweb search.")
    message = f"{address} answers a search with HTTP status {status}, and no DICOMweb result."
    if status == HTTPStatus.UNAUTHORIZED:
        return failed(check, message, "Correct the login in its URL, or its bearer_token.")
    if HTTPStatus.BAD_REQUEST <= status < 500 or status == HTTPStatus.NOT_IMPLEMENTED:
        return warning(check, message, "Check the URL. A server that only stores may answer so.")
    return failed(check, message, "Check that the URL is the DICOMweb root, and the server's log.")
