"""One page for each lesion, assessed or not, for the many archives that show no SR."""

from itertools import chain, islice

from matplotlib.figure import Figure

from dcenode.node.dicom.instance import PRODUCT
from dcenode.node.dicom.loading import LoadedLesion
from dcenode.node.dicom.reasons import Code, NotAssessed, counted
from dcenode.node.report import number_panels, wording
from dcenode.node.report.image_panels import draw_images
from dcenode.node.report.maker import RELEASE
from dcenode.node.report.page import ALERT, BACKGROUND, MUTED, NOTICE, WIDTH, Page
from dcenode.node.report.result import LesionResult, StudyResult

MOST_PICTURES = 30  # of each kind; a page takes 5 MB, and a small file can list 500 ROIs
_LEFT, _RIGHT = 20, WIDTH - 20


def draw_key_images(result: StudyResult, revision: int) -> list[Figure]:
    """Call it, and render the figures, within `page_style`."""
    every_page = chain(
        ((_lesion_page(*lesion, result), lesion[0].name) for lesion in result.located),
        ((_not_assessed_page(entry), entry.name) for entry in result.not_assessed),
    )
    pages = list(islice(every_page, MOST_PICTURES))
    undrawn = len(result.located) + len(result.not_assessed) - len(pages)
    for number, (page, name) in enumerate(pages, 1):
        page.text(_LEFT, 20, f"{number} of {len(pages)}", 20, MUTED)
        page.heading(_LEFT + 150, 18, name, width=840)
        _draw_footer(page, result, revision)
        if undrawn:
            words = f"NOT DRAWN: {counted(undrawn, 'more ROI')}; see the report"
            page.text(_RIGHT, 946, words, 13, ALERT, bold=True, align="right")
    return [page.figure for page, _ in pages]


def _lesion_page(lesion: LesionResult, source: LoadedLesion, result: StudyResult) -> Page:
    page = Page()
    page.text(_RIGHT, 18, wording.breast(lesion.lesion.side).upper(), 22, bold=True, align="right")
    if count := len(result.not_assessed):
        page.box((1030, 14, 270, 38), NOTICE)
        page.text(1165, 23, f"{count} more not assessed", 15, BACKGROUND, bold=True, align="center")
    places = (20, 66, 700, 582), (732, 66, 320, 285), (732, 363, 320, 285)
    draw_images(page, lesion, source, places)
    number_panels.draw_verdict(page, (1064, 66, 516, 582), lesion, result.model)
    number_panels.draw_curves(page, (20, 660, 700, 274), lesion)
    number_panels.draw_shares(page, (732, 660, 320, 274), lesion)
    number_panels.draw_measurements(page, (1064, 660, 516, 274), lesion)
    return page


def _not_assessed_page(entry: NotAssessed) -> Page:
    page = Page()
    page.box((20, 66, 1560, 868))
    page.box((20, 66, 14, 868), NOTICE)
    page.text(110, 180, "NOT ASSESSED", 64, NOTICE, bold=True)
    page.text(110, 330, entry.reason, 26, within=(1380, 7))
    if entry.code is not Code.NO_LESION_ROI:
        page.text(110, 760, wording.NOT_BENIGN, 26, NOTICE)
    page.text(110, 850, f"Reason code: {entry.code}", 16, MUTED)
    return page


def _draw_footer(page: Page, result: StudyResult, revision: int) -> None:
    page.text(_LEFT, 946, f"{wording.RESEARCH_USE} {wording.PHANTOM * result.phantom}", 13, NOTICE)
    facts = [f"{PRODUCT} {RELEASE}"]
    if result.model:
        facts.append(f"model {result.model.method} {result.model.sha256[:12]}")
    if result.skipped:
        facts.append(
            f"{counted(len(result.skipped), 'other ROI')} skipped as anatomy, too large or replaced"
        )
    facts.append(f"revision {revision}" + ", which replaces all earlier ones" * (revision > 1))
    page.text(_LEFT, 973, "  ·  ".join(facts), 11, MUTED)
