"""Results by STOW-RS, and each destination's own choice of objects."""

import pydicom
import pytest


@pytest.fixture(scope="module")
def orthanc(start_orthanc):
    return start_orthanc(AuthenticationEnabled=True, RegisteredUsers={"node": "open-sesame"})


def serve(lab, *destinations):
    config = lab.new_path("config")
    config.write_text("\n".join(f"[[destinations]]\n{one}" for one in destinations))
    return lab.serve("--config", config)


def test_each_destination_gets_its_own_objects(lab, orthanc):
    pacs, study = lab.pacs().start(), lab.study()
    url = orthanc.web.replace("//", "//node:open-sesame@")
    node = serve(
        lab,
        f'address = "{url}"\nobjects = ["report", "key-image", "kinetic-map", "pdf"]',
        f'address = "{pacs.name}"\nobjects = ["key-image"]',
    )
    node.send(study.folder)
    job = node.job_when("done")

    assert orthanc.modalities(study.study_uid) == ["DOC", "OT", "SEG", "SR"]
    assert [pydicom.dcmread(file).Modality for file in pacs.files()] == ["OT"]
    assert "open-sesame" not in node.log + str(job)


@pytest.mark.parametrize(
    ("login", "path", "cause"), [("node:wrong@", "", "401"), ("node:open-sesame@", "/typo", "404")]
)
def test_a_refusal_keeps_the_results_in_the_outbox(lab, orthanc, login, path, cause):
    node = serve(lab, f'address = "{orthanc.web.replace("//", "//" + login)}{path}"')
    study = lab.study(seed=2)
    node.send(study.folder)

    node.job_when("sending", reason=cause)
    assert orthanc.modalities(study.study_uid) == []
