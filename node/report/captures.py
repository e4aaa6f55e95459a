"""The key images as DICOM objects: Secondary Captures, and one PDF of them all."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import highdicom as hd
import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage, generate_uid

from dcenode.node.dicom.instance import PRODUCT
from dcenode.node.report import concepts
from dcenode.node.report.header import equipment, new_instance
from dcenode.node.report.page import HEIGHT, WIDTH
from dcenode.node.report.result import StudyResult

_KEY_IMAGE_SERIES_NUMBER = 9002
_PDF_SERIES_NUMBER = 9004


def secondary_captures(
    figures: Sequence[Figure], result: StudyResult, header: Dataset, revision: int
) -> Iterator[Dataset]:
    """Each revision is a series of its own, so that its pages never mix with older ones."""
    series_uid = generate_uid(None)
    for number, figure in enumerate(figures, 1):
        rgba = BytesIO()
        figure.savefig(rgba, format="rgba")
        capture = hd.sc.SCImage.from_ref_dataset(
            header,
            pixel_array=np.frombuffer(rgba.getvalue(), np.uint8).reshape(HEIGHT, WIDTH, 4)[..., :3],
            photometric_interpretation=hd.PhotometricInterpretationValues.RGB,
            bits_allocated=8,
            coordinate_system=hd.CoordinateSystemNames.PATIENT,
            patient_orientation=("L", "F"),
            series_instance_uid=series_uid,
            series_number=_KEY_IMAGE_SERIES_NUMBER,
            series_description=_description("key images", result, revision),
            instance_number=number,
            contributing_equipment=[equipment()],
            **new_instance(),
        )
        # A page has no orientation; a viewer would draw its own, wrong marks over ours.
        capture.PatientOrientation = []
        capture.ImageType = ["DERIVED", "SECONDARY"]
        capture.BodyPartExamined = "BREAST"
        capture.Laterality = ""
        capture.BurnedInAnnotation = "NO"
        yield capture


def encapsulated_pdf(
    figures: Sequence[Figure], result: StudyResult, header: Dataset, revision: int
) -> Dataset:
    content = BytesIO()
    with PdfPages(content, metadata={"Creator": PRODUCT}) as pdf:
        for figure in figures:
            pdf.savefig(figure)
    title = _description("PDF", result, revision)
    document = hd.SOPClass(
        study_instance_uid=header.StudyInstanceUID,
        series_instance_uid=generate_uid(None),
        series_number=_PDF_SERIES_NUMBER,
        series_description=title,
        sop_class_uid=EncapsulatedPDFStorage,
        instance_number=1,
        modality="DOC",
        **new_instance(),
    )
    document.copy_patient_and_study_information(header)
    document.ContributingEquipmentSequence = [equipment()]
    document.ConversionType = "WSD"
    document.AcquisitionDateTime = None
    document.BurnedInAnnotation = "NO"
    document.DocumentTitle = title
    document.ConceptNameCodeSequence = [hd.sr.CodedConcept.from_code(concepts.PDF_TITLE)]
    document.VerificationFlag = "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocumentLength = content.tell()
    document.EncapsulatedDocument = content.getvalue() + b"\0" * (content.tell() % 2)
    return document


def _description(what: str, result: StudyResult, revision: int) -> str:
    """What a list of series shows."""
    unanswered = f", {len(result.not_assessed)} NOT ASSESSED" if result.not_assessed else ""
    return f"{PRODUCT} {what}, revision {revision}{unanswered}"
