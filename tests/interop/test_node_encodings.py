"""One patient, in each SOP class and transfer syntax, gives one result."""

import pytest
from pydicom import dcmread

from dcenode.node.dicom.kinds import LABEL_MAP_STORAGE
from dcenode.training.phantom.encoding import SYNTAX_UIDS

STORESCU_PROPOSES = {
    "explicit": "-xe",
    "implicit": "-xi",
    "deflated": "-xd",
    "jpeg-lossless": "-xs",
    "jpeg-ls": "-xt",
    "jpeg-2000": "-xv",
    "rle": "-xr",
}
KINDS = [
    {},
    {"storage": "enhanced", "roi_format": "seg-labelmap"},
    {"storage": "legacy-enhanced", "roi_format": "rtstruct"},
]


@pytest.fixture(scope="module")
def node(shared_lab):
    return shared_lab.serve("--settle", 0)


@pytest.fixture(scope="module")
def expected(shared_lab, node):
    study = shared_lab.study()
    node.send(study.folder)
    (lesion,) = node.job_when("done", study.study_uid)["results"][0]["findings"]["lesions"]
    return lesion


@pytest.mark.parametrize("syntax", STORESCU_PROPOSES)
@pytest.mark.parametrize("kind", KINDS, ids=["classic", "enhanced", "legacy"])
def test_the_result_is_the_same(shared_lab, node, expected, kind, syntax):
    # Another description gives the same patient's study other UIDs.
    study = shared_lab.study(transfer_syntax=syntax, description=f"T1 dynamic {syntax}", **kind)
    before = set(node.data.glob("studies/*/*"))
    node.send(STORESCU_PROPOSES[syntax], *study.image_paths)
    (roi,) = map(dcmread, study.roi_paths)
    if roi.SOPClassUID == LABEL_MAP_STORAGE:  # newer than many a DCMTK
        context = (roi.SOPClassUID, roi.file_meta.TransferSyntaxUID)
        assert node.send_with_pynetdicom(*context, roi) == [0]
    else:
        node.send(STORESCU_PROPOSES[syntax], *study.roi_paths)
    findings = node.job_when("done", study.study_uid)["results"][-1]["findings"]

    stored = [dcmread(file) for file in set(node.data.glob("studies/*/*")) - before]
    assert len(stored) == len(study.paths)
    syntaxes = {one.file_meta.TransferSyntaxUID for one in stored if one.Modality == "MR"}
    assert syntaxes == {SYNTAX_UIDS[syntax]}
    (lesion,) = findings["lesions"]
    for key in ("side", "voxels", "volume_mm3", "mean_signal", "curve_type"):
        assert lesion[key] == expected[key]
