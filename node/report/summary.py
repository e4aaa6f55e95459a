"""A study's result as text for the terminal."""

from collections.abc import Iterator

from dcenode.node.report import wording
from dcenode.node.report.result import LesionResult, StudyResult


def summary_lines(result: StudyResult) -> Iterator[str]:
    if result.study:
        yield f"Study {result.study.uid}"
    for lesion in result.lesions:
        yield f"  {lesion.name}, {wording.breast(lesion.lesion.side)}"
        yield from (f"    {line}" for line in _lesion_lines(lesion, result) if line)
    for entry in result.not_assessed:
        yield f"  {entry.name}: not assessed ({entry.code})"
        yield f"    {entry.reason}"
    for skipped in result.skipped:
        yield f"  Skipped {skipped.roi.name}: {skipped.reason}."


def _lesion_lines(result: LesionResult, study: StudyResult) -> Iterator[str | None]:
    kinetics = result.kinetics
    if result.prediction and study.model:
        yield (
            f"Predicted {result.prediction.label}: probability of cancer "
            f"{result.prediction.probability:.1%}, threshold {study.model.threshold:.1%}."
        )
    yield wording.reasons(result)
    yield wording.no_probability(result)
    yield (
        f"Volume {result.lesion.volume_mm3 / 1000:.3g} cm3 ({result.lesion.voxels:,} voxels), "
        f"axes {result.long_axis_mm:.0f} x {result.short_axis_mm:.0f} mm."
    )
    yield f"Mean signal {', '.join(f'{value:.1f}' for value in kinetics.mean_signal)}."
    yield wording.phases_used(result)
    yield wording.motion_corrected(result)
    yield wording.curve_reading(result)
    if kinetics.initial_enhancement_percent is not None:
        delayed = kinetics.delayed_change_percent
        change = "" if delayed is None else f", then changes by {delayed:+.0f}%"
        yield f"That region enhances by {kinetics.initial_enhancement_percent:.0f}%{change}."
    if kinetics.shares:
        shares = ", ".join(f"{share:.0%} {name}" for name, share in kinetics.shares.items())
        yield f"Enhancing voxels: {shares}."
    if result.lesion.phantom:
        yield wording.PHANTOM
