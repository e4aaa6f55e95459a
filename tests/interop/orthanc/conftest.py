"""Orthanc and OHIF, in a network of their own: Orthanc listens on every interface."""

import json
import os
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from playwright.sync_api import sync_playwright

from tests.own_network import loopback_only

ROUTING = Path(__file__).parents[3] / "deploy/orthanc-routing.lua"
ORIGIN = "http://127.0.0.1:8042"
VIEWER_CONFIG = {
    "routerBasename": "/",
    "extensions": [],
    "modes": [],
    "showStudyList": False,
    "maxNumberOfWebWorkers": 1,
    "showCPUFallbackMessage": False,
    "showWarningMessageForCrossOrigin": False,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "dicomweb",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "dicomweb",
            "configuration": {
                "name": "orthanc",
                "qidoRoot": f"{ORIGIN}/dicom-web",
                "wadoRoot": f"{ORIGIN}/dicom-web",
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
            },
        }
    ],
}


@pytest.fixture(scope="module")
def own_network(tool):
    tool("ip")
    with ExitStack() as inside:
        try:
            inside.enter_context(loopback_only())
        except PermissionError as error:
            pytest.skip(str(error))
        yield


class Orthanc:
    dicom, web = "ORTHANC@127.0.0.1:4242", f"{ORIGIN}/dicom-web"

    def __init__(self, lab, **options):
        folder = lab.new_path("orthanc")
        folder.mkdir()
        config = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
            "SyncStorageArea": False,
            **options,
        }
        (folder / "orthanc.json").write_text(json.dumps(config))
        command = [lab.tool("Orthanc"), f"--logfile={folder}/log", folder / "orthanc.json"]
        self.process = subprocess.Popen(command, env=os.environ | {"TCP_NODELAY": "1"})
        lab.cleanup.callback(self.stop)
        self.http = lab.cleanup.enter_context(requests.Session())
        self.http.trust_env = False
        self.http.auth = next(iter(options.get("RegisteredUsers", {}).items()), None)
        lab.wait_for(self._answers)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with suppress(requests.ConnectionError):
            return self.http.get(f"{ORIGIN}/system").ok

    def get(self, path):
        return self.http.get(ORIGIN + path).json()

    def upload(self, paths):
        for path in paths:
            self.http.post(f"{ORIGIN}/instances", data=path.read_bytes()).raise_for_status()

    def modalities(self, study_uid):
        """One for each instance of the study that the node made."""
        query = {"Level": "Series", "Expand": True, "Query": {"StudyInstanceUID": study_uid}}
        return sorted(
            series["MainDicomTags"]["Modality"]
            for series in self.http.post(f"{ORIGIN}/tools/find", json=query).json()
            if series["MainDicomTags"].get("Manufacturer") == "dcenode"
            for _ in series["Instances"]
        )


@pytest.fixture(scope="module")
def start_orthanc(own_network, shared_lab):
    def start(route_to=None, **options):
        if route_to:
            options |= {
                "DicomModalities": {"dcenode": ["DCENODE", "127.0.0.1", int(route_to.port)]},
                "LuaScripts": [str(ROUTING)],
                "StableAge": 2,
            }
        return Orthanc(shared_lab, **options)

    start.dicom, start.web = Orthanc.dicom, Orthanc.web
    return start


@pytest.fixture(scope="module")
def open_in_ohif(own_network, tool):
    """Opens a study, and double-clicks the series with a description."""
    if "DCENODE_TEST_OHIF" not in os.environ:
        pytest.skip("DCENODE_TEST_OHIF is not set")
    dist = Path(os.environ["DCENODE_TEST_OHIF"])

    def serve_viewer(route):
        file = dist / urlsplit(route.request.url).path.lstrip("/")
        if file.name == "app-config.js":  # the shipped one names public servers
            script = f"window.config = {json.dumps(VIEWER_CONFIG)}"
            route.fulfill(body=script, content_type="text/javascript")
        else:
            route.fulfill(path=file if file.is_file() else dist / "index.html")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=tool("chromium"),
            args=[
                "--use-angle=swiftshader",
                "--enable-unsafe-swiftshader",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-features=LocalNetworkAccessChecks",
            ],
        )
        context = browser.new_context(
            viewport={"width": 1700, "height": 850}, service_workers="block"
        )
        context.set_default_timeout(120_000)
        context.add_init_script("localStorage.shownTours = '[\"basicViewerTour\"]'")
        context.route(lambda url: url.startswith(ORIGIN) and "/dicom-web/" not in url, serve_viewer)

        def show(study_uid, description):
            page = next((page for page in context.pages if study_uid in page.url), None)
            if page is None:
                for stale in context.pages:
                    stale.close()
                page = context.new_page()
                page.goto(f"{ORIGIN}/viewer?StudyInstanceUIDs={study_uid}")
                page.wait_for_selector("[data-cy=viewport-pane] canvas")
            page.locator("[data-cy^=study-browser-thumbnail]", has_text=description).dblclick()
            return page

        yield show
        browser.close()
