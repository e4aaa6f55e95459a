"""Finds the studies in files and folders, as archives and viewers export them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from warnings import catch_warnings

from dcenode.models.errors import InputError
from dcenode.node.dicom.files import UnreadableFileError
from dcenode.node.dicom.instance import Instance, read_instance
from dcenode.node.dicom.reasons import counted
from dcenode.node.dicom.study import Study, group_studies

Progress = Callable[[Sequence[Path]], Iterable[Path]]

_WORTH_PROCESSES = 3000  # files; starting the processes takes about a second
_BATCH_FILES = 200


@dataclass(frozen=True)
class Scan:
    studies: list[Study]
    skipped: dict[Path, str]  # each file that is of no use, and why


def scan(paths: Iterable[Path], progress: Progress = iter) -> Scan:
    """Reads every header, and no pixels. It is an error to find no DICOM at all."""
    paths = list(paths)
    files = sorted({file for path in paths for file in _files(path)})
    instances, skipped = [], {}
    for file, outcome in zip(progress(files), _read_all(files), strict=True):
        if isinstance(outcome, Instance):
            instances.append(outcome)
        else:
            skipped[file] = outcome
    if not instances:
        problems = [f"{file} {problem}" for file, problem in skipped.items()]
        if len(problems) == 1:
            raise InputError(problems[0])
        found = f" ({counted(len(problems), 'file')}; {problems[0]})" if problems else ""
        raise InputError(f"no DICOM object in {', '.join(map(str, paths))}{found}")
    return Scan(group_studies(instances), skipped)


def _read_all(files: list[Path]) -> Iterable[Instance | str]:
    if len(files) < _WORTH_PROCESSES:
        return map(_read, files)
    from joblib import Parallel, delayed

    parallel = Parallel(n_jobs=-1, batch_size=_BATCH_FILES, return_as="generator")
    outcomes: Iterable[Instance | str] = parallel(map(delayed(_read_quietly), files))
    return outcomes


def _read(file: Path) -> Instance | str:
    try:
        return read_instance(file)
    except UnreadableFileError as error:
        return error.problem


def _read_quietly(file: Path) -> Instance | str:
    """A new process lacks the filter that keeps pydicom from quoting a patient's attributes."""
    with catch_warnings(action="ignore"):
        return _read(file)


def _files(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_file():
        if path.name.upper() != "DICOMDIR":
            yield path
            return
        path = path.parent
    seen = set()
    for folder, subfolders, names in os.walk(path, followlinks=True, onerror=_fail):
        real = os.path.realpath(folder)
        if real in seen:  # a link back up the tree
            subfolders.clear()
            continue
        seen.add(real)
        yield from filter(Path.is_file, (Path(folder, name) for name in names))


def _fail(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be listed: {error.strerror}")
