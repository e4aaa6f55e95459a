"""`dcenode inspect`: what is in these files, and why it would be used or not."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from dcenode.node.cli import reading


@click.command()
@reading.paths_argument
@click.option(
    "--png",
    type=click.Path(file_okay=False, path_type=Path),
    is_flag=False,
    flag_value=".",
    metavar="[DIR]",
    help="Draw each lesion's mask on its subtraction image, with its curve, into this folder.",
)
@reading.config_option
@reading.json_option
def inspect(paths: tuple[Path, ...], png: Path | None, config: Path | None, as_json: bool) -> None:
    """Explain which series and ROIs would be used, and why."""
    from dcenode.node.config.settings import load_settings
    from dcenode.node.dicom.survey import survey_study
    from dcenode.node.services.explain import explain

    selection = load_settings(config).selection
    found = reading.scan_paths(paths)
    studies = []
    for study in reading.with_progress(found.studies, "Inspecting"):
        explanation = explain(survey_study(study, selection))
        pictures = []
        if png is not None:
            from dcenode.node.report.preview import save_preview

            png.mkdir(parents=True, exist_ok=True)
            for loaded, refusal in explanation.drawable():
                pictures.append(png / f"lesion-{loaded.lesion.content_hash[:12]}.png")
                save_preview(loaded, refusal, pictures[-1])
        studies.append(explanation.facts | {"pictures": list(map(str, pictures))})
    if as_json:
        whole = {"studies": studies, "skipped_files": reading.skipped_files(found)}
        click.echo(json.dumps(whole, indent=2))
    else:
        reading.echo_lines(line for study in studies for line in _study_lines(study))
        reading.echo_lines(reading.skipped_file_lines(found, most=20))


def _study_lines(study: dict[str, Any]) -> Iterator[str]:
    yield f"Study {study['study_uid']}"
    sections = {
        "Dynamics": [line for dynamic in study["dynamics"] for line in _dynamic_lines(dynamic)],
        "Series left out": list(
            dict.fromkeys(f"{_title(one)} {one['reason']}." for one in study["left_out"])
        ),
        "ROIs": [line for roi in study["rois"] for line in _roi_lines(roi)],
        "Pictures": study["pictures"],
    }
    for heading, lines in sections.items():
        if lines:
            yield f"  {heading}"
            yield from (f"    {line}" for line in lines)
    if study["lacking"]:
        yield f"  The node would wait. {study['lacking']}"


def _title(series: dict[str, Any]) -> str:
    descriptions = ", ".join(filter(None, series["descriptions"]))
    return f"{series['label']} ({descriptions})" if descriptions else str(series["label"])


def _dynamic_lines(dynamic: dict[str, Any]) -> Iterator[str]:
    yield f"{_title(dynamic)} {'is used' if dynamic['used'] else dynamic['reason']}."
    yield (
        f"  {dynamic['phases']} phases{', all that are declared,' * dynamic['declared_whole']} "
        f"of {dynamic['slices']} x {dynamic['rows']} x {dynamic['columns']} voxels, "
        f"each {' x '.join(f'{mm:.3g}' for mm in dynamic['spacing_mm'])} mm"
    )
    times = ", ".join(f"{time:g}" for time in dynamic["times_s"] or ())
    yield f"  Times: {times} s" if times else "  Times: unknown"
    yield f"  Order: by {dynamic['evidence']}" if dynamic["evidence"] else "  Order: unknown"


def _roi_lines(roi: dict[str, Any]) -> Iterator[str]:
    size = "" if roi["voxels"] is None else f", {roi['voxels']:,} voxels"
    title = f"{roi['name']} ({roi['label']}{size})"
    if roi["code"]:
        yield f"{title} is not assessed ({roi['code']})."
        yield f"  {roi['reason']}"
    else:
        yield f"{title} is a lesion." if roi["lesion"] else f"{title} is skipped: {roi['reason']}."
