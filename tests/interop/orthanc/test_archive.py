"""Pull and storage commitment, with Orthanc and with DCMTK's strictly hierarchical archive."""

import subprocess

import pytest
from pydicom import dcmread

ORIGIN = "http://127.0.0.1:8042"


@pytest.fixture(scope="module")
def orthanc(start_orthanc):
    return start_orthanc(DicomAlwaysAllowFind=True, DicomAlwaysAllowMove=True)


def serve(lab, text, *options):
    config = lab.new_path("config")
    config.write_text(text)
    # So long a settling time shows that the archive's word is taken.
    return lab.serve("--config", config, "--settle", 100_000, *options)


def pulling(address, method):
    return (
        f'[pull]\naddress = "{address}"\nmethod = "{method}"\nafter_s = 0.1\nfirst_retry_s = 0.3\n'
    )


def introduce(orthanc, node):
    address = ["DCENODE", "127.0.0.1", int(node.port)]
    orthanc.http.put(f"{ORIGIN}/modalities/dcenode", json=address).raise_for_status()


def details(job, kind):
    return [event["detail"] for event in job["events"] if event["kind"] == kind]


def test_only_the_seg_ends_in_a_report_by_c_move_and_again_after_a_purge(lab, orthanc):
    layout = {"series": "pre-apart", "declare_phases": False, "decoys": ("diffusion", "mip")}
    study = lab.study(**layout)
    orthanc.upload(study.paths)
    retention = f'[retention]\ndays = 1e-5\ncommitment = "{orthanc.dicom}"\n'
    node = serve(lab, pulling(orthanc.dicom, "move") + retention, "--destination", orthanc.dicom)
    node.send(*study.roi_paths)
    node.job_when("waiting", reason="check that it knows DCENODE")
    introduce(orthanc, node)
    job = lab.wait_for(lambda: details(job := node.job(), "purged") and job)

    assert details(job, "pulled") == [f"32 images from {orthanc.dicom}"]
    assert details(job, "committed") and job["instances"] == 1
    assert orthanc.modalities(study.study_uid) == ["OT", "SR"]

    node.send(*lab.study(**layout, roi_revision=1).roi_paths)
    job = lab.wait_for(lambda: len(details(job := node.job(), "purged")) == 2 and job)
    first, second = (result["findings"]["lesions"] for result in job["results"])
    assert first[0]["mean_signal"] == second[0]["mean_signal"] and len(first[0]["mean_signal"]) == 4
    assert node.stop() == 0
    assert study.patient_id not in node.log


def test_c_get_fetches_the_rest_and_a_missing_instance_keeps_the_study(lab, orthanc):
    study = lab.study(seed=2, series="per-phase", transfer_syntax="jpeg-ls")
    orthanc.upload(study.image_paths[1:])
    retention = f'[retention]\ndays = 1e-5\ncommitment = "{orthanc.dicom}"\nfirst_retry_s = 0.1\n'
    node = serve(lab, pulling(orthanc.dicom, "get") + retention)
    introduce(orthanc, node)
    node.send("-xt", *study.image_paths[:3], *study.roi_paths)
    lab.wait_for(lambda: max((one["tries"] for one in node.job()["errands"]), default=0) > 2)
    job = node.job()

    assert details(job, "pulled") == [f"29 images from {orthanc.dicom}"]
    assert len(job["results"][0]["findings"]["lesions"]) == 1
    (why,) = details(job, "kept")
    assert "1 of 32 objects (no such object)" in why and job["instances"] == 33
    orthanc.upload(study.image_paths[:1])
    lab.wait_for(lambda: len(list(node.data.glob("studies/*/*"))) == 1)


def test_dcmqrscp_gives_the_images_of_an_roi_filed_under_another_study(own_network, lab):
    port, folder = 11200, lab.new_path("archive")  # the network is this module's own
    node = serve(lab, pulling(f"QR@127.0.0.1:{port}", "move"))
    study = lab.study(seed=3, series="per-phase", declare_phases=False, roi_quirks=("other-study",))
    assert dcmread(study.roi_paths[0]).StudyInstanceUID != study.study_uid
    folder.mkdir()
    (folder / "config").write_text(
        f"MaxPDUSize = 65536\nMaxAssociations = 8\n"
        f"HostTable BEGIN\nnode = (DCENODE, 127.0.0.1, {node.port})\nHostTable END\n"
        f"VendorTable BEGIN\nVendorTable END\n"
        f"AETable BEGIN\nQR {folder} R (10, 1024mb) ANY\nAETable END\n"
    )
    subprocess.run([lab.tool("dcmqridx"), folder, *study.image_paths], check=True)
    node.send(*study.roi_paths)
    node.job_when("waiting", reason="cannot connect; check that it is running")

    command = [lab.tool("dcmqrscp"), "--check-find", "--check-move", "-c", folder / "config"]
    archive = subprocess.Popen([*command, str(port)], env={"TCP_NODELAY": "1"})
    lab.cleanup.callback(archive.wait)
    lab.cleanup.callback(archive.kill)
    node.job_when("moved")
    (result,) = node.job_when("done", study.study_uid)["results"]
    assert len(result["findings"]["lesions"][0]["mean_signal"]) == 4
