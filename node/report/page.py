"""The look of a key image: its colours, its frame and its text."""

import logging
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from warnings import catch_warnings

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from dcenode.models.kinetics import CurveType
from dcenode.node.config.printable import printable

WIDTH, HEIGHT = 1600, 1000  # pixels, in which all places on the page are given, from the top left
Place = tuple[float, float, float, float]  # left, top, width, height

BACKGROUND, PANEL, RULE, MUTED, INK = "#0b0e12", "#171c23", "#3a4450", "#a9b4c0", "#ffffff"
ALERT, CALM, NOTICE = "#ff9d45", "#7cc4ff", "#ffe066"
# The customary blue, green and red, far enough apart in lightness for colour-blind readers.
CURVE_COLOURS: dict[CurveType, str] = {
    "persistent": "#2f7bff",
    "plateau": "#d4f25a",
    "washout": "#e5391d",
}

_DPI = 100
_LONGEST_HEADING = 120
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Droid Sans Fallback", "IPAGothic")

# Fonts for other scripts may have no bold, which is not worth a line in the log.
logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)


@cache
def _installed_fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return [name for name in _FONTS if name in installed]


@contextmanager
def page_style() -> Iterator[None]:
    """Surrounds the making and the rendering of pages."""
    style = {
        "font.family": _installed_fonts(),
        "font.size": 12,
        "text.parse_math": False,
        "text.color": INK,
        "axes.facecolor": PANEL,
        "axes.edgecolor": RULE,
        "axes.labelcolor": MUTED,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "legend.frameon": False,
        "savefig.facecolor": BACKGROUND,
    }
    # A warning about a letter that no font has would quote an ROI's name.
    with matplotlib.style.context(["default", style]), catch_warnings(action="ignore"):
        yield


class Page:
    def __init__(self) -> None:
        self.figure = Figure((WIDTH / _DPI, HEIGHT / _DPI), dpi=_DPI, facecolor=BACKGROUND)

    def axes(self, place: Place) -> Axes:
        return self.figure.add_axes(_fractions(place))

    def box(self, place: Place, colour: str = PANEL) -> None:
        left, bottom, width, height = _fractions(place)
        self.figure.add_artist(
            Rectangle((left, bottom), width, height, facecolor=colour, linewidth=0, zorder=-1)
        )

    def panel(self, place: Place, title: str) -> None:
        self.box(place)
        self.text(place[0] + 14, place[1] + 11, title, 12, MUTED)

    def text(
        self,
        left: float,
        top: float,
        words: str,
        size: float,
        colour: str = INK,
        *,
        bold: bool = False,
        align: str = "left",
        within: tuple[float, int] | None = None,
    ) -> Text:
        """`within` is a width and a number of lines, into which the words are wrapped and cut."""
        words = printable(words)
        if within:
            letter = size * _DPI / 72 * (0.68 if bold else 0.56)
            words = textwrap.fill(
                words, int(within[0] / letter), max_lines=within[1], placeholder=" …"
            )
        else:
            top += size  # to the baseline, which keeps a row level whatever its letters
        return self.figure.text(
            left / WIDTH,
            1 - top / HEIGHT,
            words,
            size=size,
            color=colour,
            weight="bold" if bold else "normal",
            ha=align,
            va="top" if within else "baseline",
            linespacing=1.35,
        )

    def heading(self, left: float, top: float, words: str, width: float) -> None:
        """One line, cut to its width as drawn: letters differ much between scripts."""
        text = self.text(left, top, words[:_LONGEST_HEADING], 22, bold=True)
        while (excess := text.get_window_extent().width / width) > 1:
            shown = text.get_text()
            text.set_text(f"{shown[: int(len(shown) / excess) - 2]}…")


def _fractions(place: Place) -> Place:
    left, top, width, height = place
    return left / WIDTH, 1 - (top + height) / HEIGHT, width / WIDTH, height / HEIGHT
