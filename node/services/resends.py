"""What to do with other bytes under a SOP Instance UID that the study already has."""

from enum import Enum, auto

from dcenode.node.dicom.files import read_file
from dcenode.node.dicom.instance import Instance


class Verdict(Enum):
    SAME = auto()  # another encoding, or attributes that no result depends on
    NEWER = auto()
    OLDER = auto()
    CONFLICT = auto()


def judge_resend(stored: Instance, new: Instance) -> Verdict:
    if (stored.sop_class, stored.patient_id) != (new.sop_class, new.patient_id):
        return Verdict.CONFLICT
    if new.is_roi:
        # Planning systems export an edited structure set under its old UID.
        return Verdict.OLDER if new.drawn_s < stored.drawn_s else Verdict.NEWER
    if _placing(stored) != _placing(new):
        return Verdict.CONFLICT
    if stored.pixel_problem and not new.pixel_problem:
        return Verdict.NEWER
    return Verdict.CONFLICT if _pixels_differ(stored, new) else Verdict.SAME


def _placing(instance: Instance) -> object:
    return instance.series_uid, instance.frame_uids, instance.frames


def _pixels_differ(stored: Instance, new: Instance) -> bool:
    """Only like encodings are compared: a decoder can crash the process, so none runs here."""
    datasets = [read_file(instance.path, pixels=True) for instance in (stored, new)]
    syntaxes = {dataset.file_meta.TransferSyntaxUID for dataset in datasets}
    if len(syntaxes) > 1 and any(syntax.is_compressed for syntax in syntaxes):
        return False
    return bool(datasets[0].get("PixelData") != datasets[1].get("PixelData"))
