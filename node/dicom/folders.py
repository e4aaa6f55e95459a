"""Finds the studies in files and folders, as archives and viewers export them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dcenode.models.errors import InputError
from dcenode.node.dicom.files import UnreadableFileError
from dcenode.node.dicom.instance import read_instance
from dcenode.node.dicom.reasons import counted
from dcenode.node.dicom.study import Study, group_studies

Progress = Callable[[Sequence[Path]], Iterable[Path]]


@dataclass(frozen=True)
class Scan:
    studies: list[Study]
    skipped: dict[Path, str]  # each file that is of no use, and why


def scan(paths: Iterable[Path], progress: Progress = iter) -> Scan:
    """Reads every header, and no pixels. It is an error to find no DICOM at all."""
    paths = list(paths)
    instances, skipped = [], {}
    for file in progress(sorted({file for path in paths for file in _files(path)})):
        try:
            instances.append(read_instance(file))
        except UnreadableFileError as error:
            skipped[file] = error.problem
    if not instances:
        problems = [f"{file} {problem}" for file, problem in skipped.items()]
        if len(problems) == 1:
            raise InputError(problems[0])
        found = f" ({counted(len(problems), 'file')}; {problems[0]})" if problems else ""
        raise InputError(f"no DICOM object in {', '.join(map(str, paths))}{found}")
    return Scan(group_studies(instances), skipped)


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
