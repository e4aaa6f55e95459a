"""Which of a sender's proposals are accepted."""

from collections.abc import Iterable

from pydicom import uid
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.service_class import ServiceClass, StorageServiceClass, VerificationServiceClass
from pynetdicom.sop_class import uid_to_service_class

from dcenode.node.config.settings import Settings
from dcenode.node.dicom.kinds import IMAGE_CLASSES, ROI_CLASSES, TRANSFER_SYNTAXES

COMMITMENT_CLASS = uid.UID("1.2.840.10008.1.20.1")
COMMITMENT_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)

# Taken only when nothing else is offered: one drops the types of private tags, one may be lossy.
_LAST_RESORTS = {uid.ImplicitVRLittleEndian: 1, uid.JPEG2000: 2}


def accepted_contexts(
    proposed: Iterable[PresentationContext], settings: Settings
) -> list[PresentationContext]:
    """The sender's own order of transfer syntaxes is kept, to spare it a conversion."""
    offers: dict[uid.UID, dict[uid.UID, None]] = {}
    for context in proposed:
        sop_class = context.abstract_syntax
        if sop_class and (_is_storage(sop_class) or _is_echo(sop_class)):
            usable = (syntax for syntax in context.transfer_syntax if _is_usable(sop_class, syntax))
            offers.setdefault(sop_class, {}).update(dict.fromkeys(usable))
    contexts = [
        build_context(
            sop_class,
            # With none usable, the answer is "transfer syntax not supported".
            sorted(syntaxes or TRANSFER_SYNTAXES, key=lambda name: _LAST_RESORTS.get(name, 0)),
        )
        for sop_class, syntaxes in offers.items()
    ]
    if settings.retention.commitment:
        commitment = build_context(COMMITMENT_CLASS, list(COMMITMENT_SYNTAXES))
        # The archive opens the association, yet stays the provider of the service.
        commitment.scu_role = commitment.scp_role = True
        contexts.append(commitment)
    return contexts


def as_storage_classes(
    accepted: Iterable[PresentationContext],
) -> dict[uid.UID, SOPClassCommonExtendedNegotiation]:
    """Tells pynetdicom, for one association, to serve classes that it does not know as storage."""
    declared = {}
    for context in accepted:
        if context.abstract_syntax and _is_storage(context.abstract_syntax):
            item = SOPClassCommonExtendedNegotiation()
            item.sop_class_uid = context.abstract_syntax
            item.service_class_uid = uid.UID(StorageServiceClass.uid)
            declared[context.abstract_syntax] = item
    return declared


def _is_echo(sop_class: uid.UID) -> bool:
    return uid_to_service_class(sop_class) is VerificationServiceClass


def _is_storage(sop_class: uid.UID) -> bool:
    """Private, retired and new classes, which pynetdicom does not know, count too."""
    return uid_to_service_class(sop_class) in (StorageServiceClass, ServiceClass)


def _is_usable(sop_class: uid.UID, syntax: uid.UID) -> bool:
    if sop_class in IMAGE_CLASSES or sop_class in ROI_CLASSES:
        return syntax in TRANSFER_SYNTAXES
    return syntax in uid.AllTransferSyntaxes  # only the header of other objects is ever read
