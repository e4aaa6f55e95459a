"""The pictures on a key image: the slice, a close-up and the kinetic colour map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patheffects import withStroke

from dcenode.models.crop import bounding_box
from dcenode.models.kinetics import CURVE_TYPES, kinetic_map
from dcenode.models.lesion import Mask, Signal
from dcenode.models.shape import biggest_slice, main_body
from dcenode.node.dicom.geometry import Points
from dcenode.node.dicom.loading import LoadedLesion
from dcenode.node.dicom.pixels import read_slices
from dcenode.node.report.page import CURVE_COLOURS, INK, MUTED, NOTICE, Page, Place
from dcenode.node.report.result import LesionResult

_TITLE_HEIGHT = 38
_HALO = [withStroke(linewidth=3, foreground="black")]


def draw_images(
    page: Page, result: LesionResult, source: LoadedLesion, places: tuple[Place, Place, Place]
) -> None:
    lesion, early = result.motion.lesion, result.kinetics.phases.early
    body = main_body(lesion)
    index = biggest_slice(body)
    pixel_mm = lesion.spacing_mm[1:]
    _draw_overview(page, places[0], source, early, source.stack_slice(index))

    rows, columns = bounding_box(body[index])
    centre_mm = np.array([rows.start + rows.stop, columns.start + columns.stop]) / 2 * pixel_mm
    extent_mm = np.array([rows.stop - rows.start, columns.stop - columns.start]) * pixel_mm
    reach_mm = 0.6 * extent_mm.max() + 5
    subtraction = lesion.signal[early, index] - lesion.signal[0, index]
    close = _picture(page, places[1], "Subtraction", subtraction, pixel_mm, lesion.mask[index])
    outline(close, lesion.mask[index], pixel_mm, NOTICE, 1.5)
    _frame(close, places[1], centre_mm, np.full(2, reach_mm))
    _scale_bar(close, 10)

    if result.kinetics.shares is None:
        left, top, width, _ = places[2]
        cause = result.kinetics.no_curve_type_reason or "no voxel enhances by over 50 %"
        page.panel(places[2], "Kinetic map")
        page.text(left + 14, top + 60, f"None: {cause}.", 13, MUTED, within=(width - 28, 8))
        return
    colours = _picture(page, places[2], "Kinetic map", lesion.signal[early, index], pixel_mm)
    colours.imshow(
        np.ma.masked_less(kinetic_map(lesion, result.kinetics.phases)[index], 0),
        cmap=ListedColormap([CURVE_COLOURS[name] for name in CURVE_TYPES]),
        vmin=-0.5,
        vmax=2.5,
        extent=_extent(lesion.mask[index], pixel_mm),
        interpolation="nearest",
    )
    outline(colours, lesion.mask[index], pixel_mm, INK, 0.8)
    _frame(colours, places[2], centre_mm, np.full(2, reach_mm))


def outline(axes: Axes, mask: Mask, pixel_mm: tuple[float, ...], colour: str, width: float) -> None:
    """On axes that count millimetres from the image's corner."""
    box = bounding_box(mask)
    rows, columns = (
        (np.arange(axis.start - 1, axis.stop + 1) + 0.5) * step
        for axis, step in zip(box, pixel_mm, strict=True)
    )
    for ink, weight in (("black", width + 1.6), (colour, width)):  # visible on any grey
        axes.contour(columns, rows, np.pad(mask[box], 1), [0.5], colors=ink, linewidths=weight)


def show(axes: Axes, image: Signal, pixel_mm: tuple[float, ...], bright: Mask | None) -> None:
    """Windows from zero to the brightest of the `bright` pixels, or of all."""
    top = np.percentile(image if bright is None else image[bright], 99.7)
    axes.imshow(
        image,
        cmap="gray",
        vmin=0,
        vmax=max(1.1 * float(top), float(np.finfo(np.float32).tiny)),
        extent=_extent(image, pixel_mm),
        interpolation="bilinear",
    )
    axes.set(xticks=[], yticks=[], facecolor="black")
    axes.spines[:].set_visible(False)
    axes.autoscale(False)


def _draw_overview(page: Page, place: Place, source: LoadedLesion, phase: int, index: int) -> None:
    view, grid = source.view, source.stack.grid
    ((_, _, stored),) = read_slices(source.stack.of_phases(phase, phase + 1), [index])
    box = (slice(index, index + 1), *(slice(0, size) for size in grid.shape[1:]))
    image, mask = view.turn(stored[None])[0], view.turn(source.mask.within(box))[0]
    pixel_mm = view.spacing_mm[1:]
    instance, frame = source.stack.phases[phase][index]
    number = frame.stamps.instance_number
    which = (
        f"frame {frame.stamps.frame_index + 1}" if len(instance.frames) > 1 else f"image {number}"
    )
    title = f"Biggest slice, post-contrast {phase}"
    if number is not None and instance.series_number is not None:
        title += f": series {instance.series_number}, {which}"
    axes = _picture(page, place, title, image, pixel_mm, mask)
    outline(axes, mask, pixel_mm, NOTICE, 1.2)
    half_mm = np.array(image.shape) * pixel_mm / 2
    _frame(axes, place, half_mm, half_mm)
    _scale_bar(axes, 50)
    _, down, across = view.directions
    marks = {(0.5, 0.96): -down, (0.5, 0.04): down, (0.03, 0.5): -across, (0.97, 0.5): across}
    for (x, y), direction in marks.items():
        axis = int(np.abs(direction).argmax())
        letter = ("RL", "AP", "FH")[axis][int(direction[axis] > 0)]
        style = {"size": 17, "weight": "bold", "ha": "center", "va": "center"}
        axes.text(x, y, letter, style, transform=axes.transAxes, path_effects=_HALO)


def _picture(
    page: Page,
    place: Place,
    title: str,
    image: Signal,
    pixel_mm: tuple[float, ...],
    bright: Mask | None = None,
) -> Axes:
    left, top, width, height = place
    page.panel(place, title)
    axes = page.axes((left, top + _TITLE_HEIGHT, width, height - _TITLE_HEIGHT))
    show(axes, image, pixel_mm, bright)
    return axes


def _extent(image: Signal | Mask, pixel_mm: tuple[float, ...]) -> tuple[float, float, float, float]:
    return 0, image.shape[1] * pixel_mm[1], image.shape[0] * pixel_mm[0], 0


def _frame(axes: Axes, place: Place, centre_mm: Points, reach_mm: Points) -> None:
    """Shows at least this much around a centre, in rows and columns, and fills the panel."""
    size = np.array([place[3] - _TITLE_HEIGHT, place[2]])
    half_mm = size * (reach_mm / size).max()
    (top, left), (bottom, right) = centre_mm - half_mm, centre_mm + half_mm
    axes.set(xlim=(left, right), ylim=(bottom, top))


def _scale_bar(axes: Axes, length_mm: int) -> None:
    left, right = axes.get_xlim()
    ends = [0.04, 0.04 + length_mm / (right - left)]
    axes.plot(ends, [0.04, 0.04], color=INK, linewidth=2, transform=axes.transAxes)
    axes.text(0.04, 0.06, f"{length_mm} mm", size=11, transform=axes.transAxes, path_effects=_HALO)
