"""Finds and fetches objects in an archive, one level of the Study Root hierarchy at a time."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pydicom import uid
from pydicom.dataset import Dataset
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.events import Event, EventHandlerType
from pynetdicom.presentation import build_context, build_role
from pynetdicom.status import STATUS_PENDING, code_to_category

from dcenode.node.config.archive import Pull
from dcenode.node.config.settings import Settings
from dcenode.node.dicom.attributes import Attributes
from dcenode.node.dicom.kinds import IMAGE_CLASSES, TRANSFER_SYNTAXES
from dcenode.node.net.requestor import Requestor, UnreachableError
from dcenode.node.net.sender import SYNTAXES
from dcenode.node.net.storing import Storing

FIND_CLASS = uid.UID("1.2.840.10008.5.1.4.1.2.2.1")
MOVE_CLASS = uid.UID("1.2.840.10008.5.1.4.1.2.2.2")
GET_CLASS = uid.UID("1.2.840.10008.5.1.4.1.2.2.3")
QUERY_SYNTAXES = SYNTAXES
# Each pair has a context of its own, so that the archive need not convert what it holds.
GET_STORAGE_CLASSES, GET_STORAGE_SYNTAXES = IMAGE_CLASSES, TRANSFER_SYNTAXES
MAX_ANSWERS = {"STUDY": 500, "SERIES": 500, "IMAGE": 20_000}

_UIDS_IN_A_REQUEST = 100
_UNKNOWN_DESTINATION = 0xA801
_POLL_S = 0.001


class QueryError(Exception):
    """The message completes "the pull failed: ...", and quotes no text of the archive's."""


@dataclass(frozen=True)
class Series:
    study_uid: str
    uid: str
    modality: str
    number: int | None
    description: str


def is_uid(text: str) -> bool:
    """An empty key, a wildcard or a backslash would match more than one thing."""
    return bool(re.fullmatch(r"[0-9.]{1,64}", text))


class Archive(Requestor):
    def __init__(self, settings: Settings, pull: Pull) -> None:
        super().__init__(settings, pull.address)
        self._pull = pull

    @contextmanager
    def session(self, storing: Storing) -> Iterator["Session"]:
        """`storing` takes what comes by C-GET."""
        service = GET_CLASS if self._pull.method == "get" else MOVE_CLASS
        contexts = [build_context(one, list(QUERY_SYNTAXES)) for one in (FIND_CLASS, service)]
        stored = GET_STORAGE_CLASSES if service == GET_CLASS else ()
        contexts += [build_context(one, way) for one in stored for way in GET_STORAGE_SYNTAXES]
        roles = [build_role(one, scp_role=True) for one in stored]
        reading = threading.Event()
        handlers: list[EventHandlerType] = [
            (evt.EVT_C_STORE, storing.handle),
            (evt.EVT_PDU_RECV, _keep_pace, [reading]),
        ]
        with self.associated(contexts, roles, handlers) as association:
            accepted = {context.abstract_syntax for context in association.accepted_contexts}
            for needed in (FIND_CLASS, service):
                if needed not in accepted:
                    raise UnreachableError(f"it does not accept {needed.name} from this node")
            yield Session(association, self._settings, self._pull, reading)


def _keep_pace(event: Event, reading: threading.Event) -> None:
    """Answers come in bursts. They wait in the socket, not in memory, until they are read."""
    association = event.assoc
    while reading.is_set() and association.is_established and association.dimse.msg_queue.qsize():
        time.sleep(_POLL_S)


class Session:
    """Every answer is checked against the question, since some archives ignore a key."""

    def __init__(
        self, association: Association, settings: Settings, pull: Pull, reading: threading.Event
    ) -> None:
        self._association = association
        self._settings = settings
        self._pull = pull
        self._reading = reading

    def patient_of(self, study_uid: str) -> str | None:
        """None if the archive lacks the study."""
        answers = self._find("STUDY", {"StudyInstanceUID": study_uid}, "PatientID")
        return answers[0].text("PatientID") if answers else None

    def studies_of(self, patient_id: str) -> list[str]:
        if not re.fullmatch(r"[^*?\\\x00-\x1f]{1,64}", patient_id.strip()):
            return []
        answers = self._find("STUDY", {"PatientID": patient_id}, "StudyInstanceUID")
        own = (one for one in answers if one.text("PatientID") == patient_id)
        return list(filter(is_uid, (one.text("StudyInstanceUID") for one in own)))

    def series_of(self, study_uid: str) -> list[Series]:
        asked = ("SeriesInstanceUID", "Modality", "SeriesNumber", "SeriesDescription")
        return [
            Series(
                study_uid,
                one.text("SeriesInstanceUID"),
                one.text("Modality"),
                one.integer("SeriesNumber"),
                one.text("SeriesDescription"),
            )
            for one in self._find("SERIES", {"StudyInstanceUID": study_uid}, *asked)
        ]

    def objects_of(self, series: Series) -> dict[str, str]:
        """The SOP class of each by its UID, or "" where the archive does not tell."""
        answers = self._find("IMAGE", _keys(series), "SOPInstanceUID", "SOPClassUID")
        return {one.text("SOPInstanceUID"): one.text("SOPClassUID") for one in answers}

    def fetch(self, series: Series, uids: Sequence[str] | None = None) -> None:
        """Those instances, or the whole series."""
        if uids is None:
            self._retrieve(_identifier("SERIES", _keys(series)))
            return
        _check_uids(*uids)
        for start in range(0, len(uids), _UIDS_IN_A_REQUEST):
            identifier = _identifier("IMAGE", _keys(series))
            identifier.SOPInstanceUID = list(uids[start : start + _UIDS_IN_A_REQUEST])
            self._retrieve(identifier)

    def _find(self, level: str, keys: dict[str, str], *asked: str) -> list[Attributes]:
        identifier = _identifier(level, keys, *asked)
        answers: list[Attributes] = []
        with self._asking(self._settings.timeouts.dimse_s):
            for status, answer in self._association.send_c_find(identifier, FIND_CLASS):
                if not _is_pending(status):
                    _check(status, "C-FIND", "check that it lets this node query")
                elif answer is None:
                    raise QueryError("an answer to the C-FIND cannot be read")
                elif len(answers) == MAX_ANSWERS[level]:
                    raise QueryError(f"it gave over {len(answers):,} answers at {level} level")
                else:
                    answers.append(Attributes(answer))
        return [one for one in answers if all(one.text(k) in ("", v) for k, v in keys.items())]

    def _retrieve(self, identifier: Dataset) -> None:
        association, title = self._association, self._settings.ae_title
        deadline = time.monotonic() + self._pull.timeout_s
        with self._asking(self._pull.timeout_s):
            if self._pull.method == "get":
                name, advice = "C-GET", "check that it lets this node retrieve, and the node's log"
                responses = association.send_c_get(identifier, GET_CLASS)
            else:
                name, advice = "C-MOVE", move_advice(self._settings)
                responses = association.send_c_move(identifier, title, MOVE_CLASS)
            for status, _ in responses:
                if time.monotonic() > deadline and status.get("Status") != 0:
                    raise QueryError(f"the {name} took too long; raise pull.timeout_s")
                if status.get("Status") == _UNKNOWN_DESTINATION:
                    raise QueryError(f"it does not know the move destination {title}; {advice}")
                if not _is_pending(status):
                    _check(status, name, advice)

    @contextmanager
    def _asking(self, timeout_s: float) -> Iterator[None]:
        association = self._association
        if not association.is_established:
            raise UnreachableError("it ended the association")
        association.dimse_timeout = timeout_s
        self._reading.set()
        is_answered = False
        try:
            yield
            is_answered = True
        finally:
            self._reading.clear()
            if not is_answered:
                association.abort()  # it may be in the middle of its answer


def move_advice(settings: Settings) -> str:
    return (
        f"check that it knows {settings.ae_title} with this node's address and port, and is among "
        'the node\'s peers, or set pull.method = "get"'
    )


def _keys(series: Series) -> dict[str, str]:
    return {"StudyInstanceUID": series.study_uid, "SeriesInstanceUID": series.uid}


def _check_uids(*uids: str) -> None:
    if not all(map(is_uid, uids)):
        raise QueryError("a UID is not valid and cannot be asked for; send the study instead")


def _identifier(level: str, keys: dict[str, str], *asked: str) -> Dataset:
    _check_uids(*(value for keyword, value in keys.items() if keyword.endswith("UID")))
    identifier = Dataset()
    identifier.QueryRetrieveLevel = level
    if not all(value.isascii() for value in keys.values()):
        identifier.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in (dict.fromkeys(asked, "") | keys).items():
        setattr(identifier, keyword, value)
    return identifier


def _is_pending(status: Dataset) -> bool:
    return "Status" in status and code_to_category(status.Status) == STATUS_PENDING


def _check(status: Dataset, name: str, advice: str) -> None:
    if "Status" not in status:
        raise UnreachableError(f"it aborted or did not answer the {name}; {advice}")
    if status.Status:
        raise QueryError(f"it answered the {name} with status 0x{status.Status:04X}; {advice}")
