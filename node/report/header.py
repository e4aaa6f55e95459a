"""What the objects that highdicom builds have in common."""

from typing import Any

import highdicom as hd
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from dcenode.node.dicom.instance import PRODUCT
from dcenode.node.report import concepts
from dcenode.node.report.encoding import Item
from dcenode.node.report.filing import UTF_8, Filing
from dcenode.node.report.maker import RELEASE


def new_instance() -> dict[str, Any]:
    """The arguments that highdicom takes for every kind of object."""
    return {
        "sop_instance_uid": generate_uid(None),
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": RELEASE,
        "specific_character_set": UTF_8,
        "transfer_syntax_uid": ExplicitVRLittleEndian,
    }


def equipment() -> hd.ContributingEquipment:
    return hd.ContributingEquipment(
        manufacturer=PRODUCT,
        purpose_of_reference=concepts.PROCESSING_EQUIPMENT,
        manufacturer_model_name=PRODUCT,
        software_versions=RELEASE,
    )


def clean_header(filing: Filing) -> Dataset:
    """Stands in for the source image: highdicom refuses many real headers."""
    header, source = Dataset(), filing.source
    own = {"SOPClassUID": source.sop_class, "SOPInstanceUID": source.uid}
    _set(header, {**filing.cleaned, **own, "SeriesInstanceUID": source.series_uid})
    return header


def restore_identifiers(dataset: Dataset, filing: Filing) -> None:
    """For an object whose own text is ASCII, which every character set holds."""
    del dataset.SpecificCharacterSet
    _set(dataset, filing.attributes_for("")[0])


def _set(dataset: Dataset, values: Item) -> None:
    for keyword, value in values.items():
        vr = dictionary_VR(keyword)
        dataset.add(DataElement(keyword, vr, value, validation_mode=config.IGNORE))
