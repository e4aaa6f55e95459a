"""Hashes an image's decoded pixels in a child process, since a decoder can crash or hang.

The child reads an image's path and summary as a line of JSON, and answers with a line that holds
the hash, or nothing if the image is damaged. It ends at the end of its input.
"""

import hashlib
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from dcenode.node.dicom.files import UnreadableFileError
from dcenode.node.dicom.instance import Instance
from dcenode.node.dicom.pixels import decode

_LONGEST_FRAME_S = 60


class Decoder:
    """For one thread. The child starts when it is first needed, and again after a crash."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[str] | None = None

    def sha256(self, image: Instance) -> str | None:
        """The same in any lossless encoding. None if the pixels cannot be decoded."""
        if self._child is None:
            self._child = subprocess.Popen(
                (sys.executable, "-P", "-m", __name__),  # -P: no imports from the current folder
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # pydicom can quote a patient's attributes
                text=True,
                start_new_session=True,  # or Ctrl-C would look like a damaged image
            )
        assert self._child.stdin and self._child.stdout
        order = json.dumps([str(image.path), image.to_json()])
        with suppress(BrokenPipeError):
            print(order, file=self._child.stdin, flush=True)
        if answer := self._child.stdout.readline():
            return answer.strip() or None
        self.close()
        return None

    def close(self) -> None:
        if child := self._child:
            with suppress(BrokenPipeError), child:  # closes its pipes and reaps it
                child.kill()
            self._child = None


def _serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # decoders may print
    for line in sys.stdin:
        path, summary = json.loads(line)
        print(_sha256(Instance.from_json(summary, Path(path))), file=answers, flush=True)


def _sha256(image: Instance) -> str:
    digest = hashlib.sha256()
    signal.alarm(_LONGEST_FRAME_S)  # with no handler, it ends even a hang in native code
    try:
        for frame in decode(image, range(len(image.frames))):
            digest.update(np.ascontiguousarray(frame, np.float64).data)
            signal.alarm(_LONGEST_FRAME_S)
    except UnreadableFileError:
        return ""
    finally:
        signal.alarm(0)
    return digest.hexdigest()


if __name__ == "__main__":
    _serve()
