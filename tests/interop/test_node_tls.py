"""DICOM TLS in and out, with DCMTK at the other end."""

import subprocess

import pytest
import trustme

from dcenode.models.errors import InputError
from dcenode.node.config.destinations import DicomAddress
from dcenode.node.config.settings import Settings
from dcenode.node.net.listener import Listener
from dcenode.node.net.requestor import Requestor, UnreachableError


@pytest.fixture(scope="module")
def keys(shared_lab):
    (folder := shared_lab.new_path("keys")).mkdir()
    hospital, other = trustme.CA(), trustme.CA()
    hospital.cert_pem.write_to_path(folder / "ca.crt")
    other.cert_pem.write_to_path(folder / "other-ca.crt")
    for name, authority, host in [
        ("node", hospital, "127.0.0.1"),
        ("pacs", hospital, "127.0.0.1"),
        ("misnamed", hospital, "elsewhere.test"),
        ("stranger", other, "127.0.0.1"),
    ]:
        issued = authority.issue_cert(host)
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
    return folder


def as_dcmtk(keys, name, trusted="ca"):
    return ["+tls", keys / f"{name}.key", keys / f"{name}.crt", "+cf", keys / f"{trusted}.crt"]


def tls_settings(keys, **changes):
    files = {"certificate": "node.crt", "key": "node.key", "trusted": "ca.crt"} | changes
    return Settings(port=0, tls={key: keys / name for key, name in files.items()})


def start_pacs(lab, *options):
    pacs = lab.pacs()
    command = [lab.tool("storescp"), *options, "-od", pacs.folder, str(pacs.port)]
    process = lab.cleanup.enter_context(subprocess.Popen(command))
    lab.cleanup.callback(process.kill)
    return pacs


@pytest.fixture(scope="module")
def site(shared_lab, keys):
    secure, plain = start_pacs(shared_lab, *as_dcmtk(keys, "pacs")), start_pacs(shared_lab)
    (keys / "node.toml").write_text(f"""
        destinations = ["{secure.name}", "{plain.name}"]
        [tls]
        certificate = "node.crt"
        key = "node.key"
        trusted = "ca.crt"
        plain = ["{plain.name}"]
    """)
    return shared_lab.serve("--config", keys / "node.toml"), secure, plain


@pytest.fixture(scope="module")
def study(shared_lab):
    return shared_lab.study()


def test_a_study_comes_and_its_report_goes_under_tls(site, keys, study):
    node, secure, plain = site
    node.send(*as_dcmtk(keys, "pacs"), study.folder)
    assert node.job_when("done")["instances"] == len(study.paths)
    assert len(secure.files()) == len(plain.files()) == 2


@pytest.mark.parametrize(
    ("sender", "logged"),
    [
        ("stranger", "cause=tls_handshake.*unable to get local issuer certificate"),
        ("anonymous", "cause=tls_handshake.*peer did not return a certificate"),
        ("plain", "cause=tls_is_required"),
    ],
)
def test_a_sender_without_a_trusted_certificate_is_turned_away(site, keys, study, sender, logged):
    node = site[0]
    options = {"plain": [], "anonymous": ["+tla", "+cf", keys / "ca.crt"]}
    node.send(*options.get(sender, as_dcmtk(keys, sender)), study.image_paths[0], succeeds=False)
    node.logged(logged)
    node.send(*as_dcmtk(keys, "pacs"), study.image_paths[0])


@pytest.mark.parametrize(
    ("name", "trusted", "problem"),
    [
        ("stranger", "ca", "TLS handshake failed: unable to get local issuer certificate"),
        ("misnamed", "ca", "TLS handshake failed: IP address mismatch"),
        ("pacs", "other-ca", "trusts the node's certificate|TLS handshake failed"),
        (None, None, "TLS handshake failed"),
    ],
)
def test_nothing_goes_to_a_destination_with_a_wrong_certificate(lab, keys, name, trusted, problem):
    pacs = start_pacs(lab, *(as_dcmtk(keys, name, trusted) if name else ["--acse-timeout", "1"]))
    requestor = Requestor(tls_settings(keys), DicomAddress.model_validate(pacs.name))

    def answer_once_it_is_up():
        with pytest.raises(UnreachableError) as raised:
            requestor.echo()
        return "cannot connect" not in str(raised.value) and raised

    assert lab.wait_for(answer_once_it_is_up).match(problem)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"key": "pacs.key"}, "tls.key .*: key values mismatch"),
        ({"certificate": "absent.crt"}, "tls.certificate .*No such file"),
        ({"trusted": "node.key"}, "tls.trusted"),
    ],
)
def test_unusable_files_stop_the_node_at_its_start(keys, change, problem):
    with pytest.raises(InputError, match=problem):
        Listener(tls_settings(keys, **change))
