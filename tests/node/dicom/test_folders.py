import zlib

import numpy as np
import pydicom
import pytest

from dcenode.models.errors import InputError
from dcenode.node.config.selection import Selection
from dcenode.node.dicom import files, folders
from dcenode.node.dicom.folders import scan
from dcenode.node.dicom.header import HeaderLimits
from dcenode.node.dicom.instance import Instance, read_instance
from dcenode.node.dicom.loading import load_lesions
from dcenode.node.dicom.survey import survey_study


def test_bare_datasets_with_no_file_header(write, load, one_lesion):
    study = write(transfer_syntax="implicit")
    for path in study.paths:
        dataset = pydicom.Dataset(pydicom.dcmread(path))
        pydicom.dcmwrite(path, dataset, implicit_vr=True, little_endian=True)
    assert study.paths[0].read_bytes()[:2] == b"\x08\x00"

    assert load(study.folder)[0].lesion.content_hash == one_lesion.crops()[0].content_hash


def test_a_dicomdir_stands_for_its_folder_and_links_do_not_loop(write, load):
    study = write(exported=True)
    (study.folder / "loop").symlink_to(study.folder)

    assert load(study.folder / "DICOMDIR")[0].roi.name == "Lesion 1"


def test_many_files_are_read_by_several_processes_to_the_same_result(write, monkeypatch):
    folder = write(exported=True).folder
    alone = scan([folder])
    monkeypatch.setattr(folders, "_WORTH_PROCESSES", 1)

    assert alone.skipped
    assert scan([folder]) == alone


def test_a_summary_survives_json(write):
    for path in write(storage="enhanced", scaling="per-frame").paths:
        instance = read_instance(path)
        assert Instance.from_json(instance.to_json(), path) == instance


def test_a_deflated_file_past_the_limit_is_refused(write, monkeypatch):
    path = write(transfer_syntax="deflated").image_paths[0]
    start = 144 + pydicom.dcmread(path).file_meta.FileMetaInformationGroupLength
    path.write_bytes(path.read_bytes()[:start] + zlib.compress(bytes(2**21), wbits=-15))
    monkeypatch.setattr(files, "MAX_INFLATED_BYTES", 2**20)

    with pytest.raises(InputError, match="inflates"):
        read_instance(path, HeaderLimits(inflated_bytes=2**20))
    with pytest.raises(InputError, match="inflates"):
        files.read_file(path, pixels=False)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("roi_format", ["seg", "rtstruct"])
def test_damaged_bytes_never_raise(write, roi_format):
    study = write(roi_format=roi_format, storage="enhanced-per-phase")
    rng = np.random.default_rng(0)
    outcomes = set()
    for path in [study.image_paths[1], *study.roi_paths] * 15:
        whole = path.read_bytes()
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(132, min(len(whole), 6000), 3)] = rng.integers(0, 256, 3)
        path.write_bytes(damaged.tobytes())
        for found in scan([study.folder]).studies:
            outcomes |= set(map(type, load_lesions(survey_study(found, Selection()))))
        path.write_bytes(whole)

    assert len(outcomes) == 2
