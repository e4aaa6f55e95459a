"""`dcenode classify`: the node's job, on files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dcenode.node.cli import reading
from dcenode.node.config.outputs import OBJECT_KINDS, ObjectKind

if TYPE_CHECKING:
    from dcenode.models.prediction import Classifier
    from dcenode.node.report.result import StudyResult

_FILE = click.Path(dir_okay=False, path_type=Path)


def _seconds(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


@click.command()
@reading.paths_argument
@click.option("--model", type=_FILE, help="A file from `dcenode train`; without, no probability.")
@click.option("--mask", type=_FILE, help="A NIfTI mask; PATHS is then one 4-D NIfTI image.")
@click.option(
    "--times",
    "times_s",
    type=_seconds,
    metavar="S,S,...",
    help="When each phase of the NIfTI image was scanned, in seconds.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for each study's DICOM results, key images as PNG, and JSON.",
)
@click.option(
    "--object",
    "kinds",
    type=click.Choice(OBJECT_KINDS),
    multiple=True,
    help="What --out writes beside the report.  [default: what the node would make]",
)
@reading.config_option
@reading.json_option
def classify(
    paths: tuple[Path, ...],
    model: Path | None,
    mask: Path | None,
    times_s: tuple[float, ...] | None,
    out: Path | None,
    kinds: tuple[ObjectKind, ...],
    config: Path | None,
    as_json: bool,
) -> None:
    """Measure and classify the outlined lesions in files and folders."""
    from dcenode.node.config.settings import load_settings
    from dcenode.node.dicom.survey import survey_study
    from dcenode.node.report.summary import summary_lines
    from dcenode.node.report.wording import RESEARCH_USE
    from dcenode.node.services.assess import assess_study

    settings = load_settings(config, model=model)
    if mask is None and any(path.name.lower().endswith((".nii", ".nii.gz")) for path in paths):
        raise click.UsageError("a NIfTI image needs its lesion's mask: add --mask FILE")
    if times_s and mask is None:
        raise click.UsageError("--times goes with --mask; DICOM headers give their own")
    if kinds and out is None:
        raise click.UsageError("--object goes with --out")
    if mask is not None and len(paths) > 1:
        raise click.UsageError("--mask goes with one image")
    if mask is None:
        found = reading.scan_paths(paths)
        reading.echo_lines(reading.skipped_file_lines(found, most=3), err=True)
        skipped = reading.skipped_files(found)
        classifier = _load_classifier(settings.model)
        results = (
            assess_study(
                survey_study(study, settings.selection), classifier, (), reading.with_progress
            )
            for study in reading.with_progress(found.studies, "Assessing studies")
        )
    else:
        skipped = []
        results = (
            _assess_nifti(path, mask, times_s, _load_classifier(settings.model)) for path in paths
        )

    studies, lines = [], []
    for result in results:
        files = []
        if out:
            from dcenode.node.report.saving import save_result

            files = save_result(result, out, kinds or settings.objects, plain_sr=settings.plain_sr)
        studies.append(result.to_json() | {"files": list(map(str, files))})
        lines += [*summary_lines(result), *(f"  Wrote {file}" for file in files)]
    if as_json:
        whole = {"studies": studies, "skipped_files": skipped, "notice": RESEARCH_USE}
        click.echo(json.dumps(whole, indent=2))
    else:
        reading.echo_lines([*lines, RESEARCH_USE])


def _load_classifier(path: Path | None) -> "Classifier | None":
    if path is None:
        return None
    from dcenode.models.model_file import load_model

    return load_model(path)


def _assess_nifti(
    image: Path, mask: Path, times_s: tuple[float, ...] | None, classifier: "Classifier | None"
) -> "StudyResult":
    from dcenode.node.dicom.nifti import load_nifti
    from dcenode.node.report.result import StudyResult
    from dcenode.node.services.assess import assess_lesion

    lesion = assess_lesion(mask.name, load_nifti(image, mask, times_s=times_s), classifier)
    return StudyResult(None, (lesion,), (), (), classifier.identity if classifier else None)
