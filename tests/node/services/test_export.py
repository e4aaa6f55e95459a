import json
import zipfile

from click.testing import CliRunner
from pydicom import dcmread, uid

from dcenode.node.cli.classify import classify
from dcenode.node.store import admin, purging
from dcenode.node.store.exporting import export_job
from dcenode.node.store.lookup import Choice


def test_an_export_holds_what_the_worker_used_and_hides_what_it_did_not(parts, study, tmp_path):
    written = study(roi_format="rtstruct")
    first, redrawn = (dcmread(written.roi_paths[0]) for _ in range(2))
    redrawn.StructureSetROISequence[0].ROIName = "Body"
    parts.send(*written.image_paths, first, redrawn)
    misfiled = dcmread(written.roi_paths[0])
    misfiled.StudyInstanceUID, misfiled.SOPInstanceUID = uid.generate_uid(), uid.generate_uid()
    misfiled.StructureSetROISequence[0].ROIName = "Tumour, misfiled"
    parts.send(misfiled)
    findings = parts.work()["results"][-1]["findings"]

    out = tmp_path / "export"
    files = export_job(parts.database, parts.folder, 1, out, "ada@here")["files"]
    assert (files["related"], len(zipfile.ZipFile(out / "superseded.zip").namelist())) == (1, 1)
    (again,) = json.loads(CliRunner().invoke(classify, [str(out), "--json"]).stdout)["studies"]
    assert again["lesions"] == findings["lesions"]
    assert [one["name"] for one in again["lesions"]] == ["Tumour, misfiled"]
    for job in (parts.job("1"), parts.job("2")):
        assert job["events"][-1].items() >= {"kind": "exported", "actor": "ada@here"}.items()


def test_a_job_is_found_by_its_sender_when_its_objects_are_gone(parts, study):
    parts.send(study().image_paths[0])
    parts.work(after_s=30 * 86400)
    purging.purge_job(parts.database, parts.folder, 1, "ada@here")
    (job,) = admin.list_jobs(parts.database, None, Choice(sender="PACS"))
    assert job["instances"] == 0
    assert admin.list_jobs(parts.database, None, Choice(sender="ada")) == []
