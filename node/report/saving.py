"""Writes a study's result into a folder."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from matplotlib.image import imsave

from dcenode.node.config.outputs import OBJECT_KINDS, ObjectKind
from dcenode.node.report.objects import build_objects
from dcenode.node.report.result import StudyResult


def save_result(
    result: StudyResult, folder: Path, kinds: Collection[ObjectKind], *, plain_sr: bool
) -> list[Path]:
    """Replaces the study's earlier files there, which could show a lesion that is gone."""
    # A UID is the sender's text, so only its hash goes into a file name.
    identity = result.study.uid if result.study else result.lesions[0].lesion.content_hash
    stem = hashlib.sha256(identity.encode()).hexdigest()[:16]
    objects = build_objects(result, kinds, plain_sr=plain_sr) if result.study else []
    folder.mkdir(parents=True, exist_ok=True)
    for kind in OBJECT_KINDS:
        for suffix in ("dcm", "png"):
            for stale in folder.glob(f"{stem}-{kind}-[0-9]*.{suffix}"):
                stale.unlink()
    files = [folder / f"{stem}.json"]
    files[0].write_text(json.dumps(result.to_json(), indent=2), encoding="utf-8")
    numbers: Counter[str] = Counter()
    for kind, dataset in objects:
        numbers[kind] += 1
        files.append(folder / f"{stem}-{kind}-{numbers[kind]}.dcm")
        dataset.save_as(files[-1], enforce_file_format=True)
        if kind == "key-image":
            files.append(files[-1].with_suffix(".png"))
            imsave(files[-1], dataset.pixel_array, pil_kwargs={"compress_level": 1})
    return files
