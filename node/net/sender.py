"""Sends objects to one destination by C-STORE."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from pydicom import uid
from pydicom.dataset import Dataset
from pynetdicom.association import Association
from pynetdicom.presentation import build_context
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dcenode.node.net.requestor import REFUSES_CLASS, Requestor, UnreachableError

SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)


class NotStoredError(Exception):
    """The destination did not take this object; it may take others."""


class Sender(Requestor):
    @contextmanager
    def connected(self, sop_classes: Iterable[uid.UID]) -> Iterator[Callable[[Dataset], None]]:
        """Gives the function that stores one object."""
        contexts = [build_context(sop_class, list(SYNTAXES)) for sop_class in set(sop_classes)]
        with self.associated(contexts) as association:
            yield partial(_store, association)


def _store(association: Association, dataset: Dataset) -> None:
    """A warning counts as stored, and no answer as not."""
    try:
        status = association.send_c_store(dataset).get("Status")
    except RuntimeError as error:
        raise UnreachableError("it ended the association") from error
    except ValueError as error:
        raise NotStoredError(REFUSES_CLASS + dataset.SOPClassUID.name) from error
    if status is None:
        association.abort()
        raise NotStoredError("it aborted or did not answer the C-STORE")
    if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        raise NotStoredError(f"it answered with status 0x{status:04X}")
