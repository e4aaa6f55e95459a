"""A picture by which to check that a mask lies on its lesion."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcenode.models.kinetics import Kinetics
from dcenode.models.lesion import Mask, Signal
from dcenode.models.motion import correct_motion
from dcenode.models.shape import biggest_slice, main_body
from dcenode.node.config.printable import printable
from dcenode.node.dicom.loading import LoadedLesion
from dcenode.node.dicom.pixels import read_slices
from dcenode.node.dicom.reasons import Refusal
from dcenode.node.report import wording
from dcenode.node.report.image_panels import outline, show
from dcenode.node.report.result import corrected_kinetics

_OUTLINE_COLOUR = "#F0E442"


def save_preview(loaded: LoadedLesion, refusal: Refusal | None, path: Path) -> None:
    """The whole slice and a close-up, both as early minus pre-contrast, and the curves."""
    lesion, grid = loaded.lesion, loaded.stack.grid
    kinetics = corrected_kinetics(lesion, correct_motion(lesion))
    early = kinetics.phases.early
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    whole, close, curves = figure.subplots(1, 3)

    index = loaded.mask.box[0].start + biggest_slice(loaded.mask.filled)
    images = {phase: image for phase, _, image in read_slices(loaded.stack, [index])}
    box = (slice(index, index + 1), *(slice(0, size) for size in grid.shape[1:]))
    _draw_slice(whole, images[early] - images[0], loaded.mask.within(box)[0], grid.first.pixel_mm)
    whole.set_title(f"Slice {index + 1} of {grid.slices}, as stored")

    index = biggest_slice(main_body(lesion))
    subtraction = lesion.signal[early, index] - lesion.signal[0, index]
    _draw_slice(close, subtraction, lesion.mask[index], lesion.spacing_mm[1:])
    close.set_title(f"Close-up: phase {early} minus pre-contrast")

    _draw_curves(curves, kinetics, lesion.times_s)
    verdict = f"Curve type: {kinetics.curve_type or 'none'}"
    curves.set_title(f"NOT ASSESSED ({refusal.code})" if refusal else verdict)
    side = wording.breast(lesion.side)
    name = printable(loaded.roi.name)[:60]
    figure.suptitle(f"{name}, {side}, on {loaded.stack.label}"[:130], parse_math=False)
    figure.supxlabel(wording.PHANTOM if lesion.phantom else wording.RESEARCH_USE, size="small")
    figure.savefig(path, dpi=110)


def _draw_slice(axes: Axes, image: Signal, mask: Mask, pixel_mm: tuple[float, ...]) -> None:
    show(axes, image, pixel_mm, mask)
    outline(axes, mask, pixel_mm, _OUTLINE_COLOUR, 1)


def _draw_curves(axes: Axes, kinetics: Kinetics, times_s: tuple[float, ...] | None) -> None:
    steps = times_s or range(len(kinetics.mean_signal))
    axes.plot(steps, kinetics.mean_signal, "o-", color="#0072B2", label="Whole mask")
    axes.plot(steps, kinetics.region_signal, "s--", color="#D55E00", label="Most suspicious region")
    axes.set(
        xlabel="Time (s)" if times_s else "Phase (times unknown)",
        ylabel="Signal",
    )
    axes.set_ylim(bottom=0)
    axes.legend(loc="lower right")
