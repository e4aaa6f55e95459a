import subprocess
import sys

SCRIPT = """
import logging, warnings
import highdicom, pydicom, pynetdicom
from dcenode.node.config.logs import configure_logs

configure_logs()
for library in ("highdicom", "pydicom", "pynetdicom.dul", "sqlalchemy.engine"):
    logging.getLogger(library).error("Doe^Jane")
warnings.warn("Doe^Jane")
logging.getLogger("dcenode.models.batch_size").warning("Going on with %d tiles.", 4)
"""


def test_the_models_are_heard_and_libraries_are_not():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert line.endswith('level=warning event="Going on with 4 tiles."')
