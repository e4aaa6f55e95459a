"""Arranges results into the tables and findings that the terminal and the report both show."""

from dataclasses import dataclass
from itertools import combinations

from dcenode.models.card import Estimate
from dcenode.training.evaluation.experiment import BASELINES, PAPER_CNNS, PAPER_OTHERS
from dcenode.training.evaluation.results import Difference, Results, Row

PHANTOM_NOTICE = (
    "This cohort holds phantoms. These figures show that the software runs, "
    "and say nothing about accuracy on patients."
)
LEAK_NOTICE = (
    "Rows marked LEAKY put slices of one patient on both sides of a fold, "
    "so they overstate accuracy on new patients."
)
OVERLAP_NOTICE = (
    "Overlap with the training data: the model was trained on {} of the patients given, "
    "so they are left out."
)


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    caption: str
    rows: list[Row]
    per_slice: bool = False  # also show how single slices fared


@dataclass(frozen=True, eq=False)
class Finding:
    """A claim of the paper, as the difference in AUC that would be positive if it held."""

    claim: str
    difference: Difference

    @property
    def verdict(self) -> str:
        auc = self.difference.metrics["auc"]
        return "holds" if auc.low > 0 else "reversed" if auc.high < 0 else "not shown"


@dataclass(frozen=True, eq=False)
class Summary:
    results: Results
    headline: list[Row]
    tables: list[Table]
    differences: list[Difference]
    findings: list[Finding]

    @property
    def calibrated(self) -> list[Row]:
        """The headline rows that have probabilities."""
        return [row for row in self.headline if row.operating]

    @property
    def operating_caption(self) -> str:
        asked = next(row.operating.asked_sensitivity for row in self.headline if row.operating)
        counted = (
            "The trained model's figures leave out the lesions that it withheld."
            if self.results.model
            else "Lesions that the guard would withhold count in every figure."
        )
        return (
            f"At the threshold that training set for a sensitivity of {100 * asked:g} %. "
            f"A calibration slope of 1 is right, and under 1 is overconfident. {counted}"
        )

    @property
    def notices(self) -> list[str]:
        leaky = any(row.experiment.leaky for row in self.results.rows)
        overlap = self.results.overlapping_patients
        return [
            *([PHANTOM_NOTICE] if self.results.cohort.phantom else []),
            *([LEAK_NOTICE] if leaky else []),
            *([OVERLAP_NOTICE.format(overlap)] if overlap else []),
            *(f"Not run: {title}: {why}." for title, why in self.results.not_run.items()),
        ]


def summarise(results: Results, combiner: str, *, paper: bool) -> Summary:
    headline = results.headline(combiner)
    pairs = (results.difference(*pair) for pair in combinations(headline, 2))
    differences = [difference for difference in pairs if difference]
    if paper:
        tables, findings = _paper_tables(results, combiner), _findings(results, combiner)
    else:
        caption = "Each method under each combiner, with the baselines."
        if results.model:
            caption = (
                f"The trained model on these patients, at its threshold of "
                f"{results.model.decision.threshold:.3f}. Baselines are cross-validated on them."
            )
        elif any(row.operating and not row.experiment.method.has_own_cut for row in headline):
            caption += (
                " ACC, SEN and SPE of fusion are at its threshold for the stated sensitivity;"
                " those of the others are at their own cut, as in the paper."
            )
        tables, findings = [Table("Table 1", caption, results.rows)], []
    return Summary(results, headline, tables, differences, findings)


def with_interval(estimate: Estimate, *, signed: bool = False) -> str:
    style = "+.2f" if signed else ".2f"
    return f"{estimate.value:{style}} ({estimate.low:{style}} to {estimate.high:{style}})"


def in_percent(estimate: Estimate) -> str:
    return f"{100 * estimate.value:.0f} % ({100 * estimate.low:.0f} to {100 * estimate.high:.0f})"


def _paper_tables(results: Results, combiner: str) -> list[Table]:
    baselines = results.of(*BASELINES)
    bests = [*_best(results.of(*PAPER_CNNS))]
    bests += [row for method in PAPER_OTHERS for row in _best(results.of(method))]
    return [
        Table(
            "Table 1",
            "The three ways of training the network, under each slice combiner.",
            results.of(*PAPER_CNNS) + baselines,
        ),
        Table(
            "Table 2",
            "The best CNN against the three other methods. As in the paper, the best rows were "
            "picked after seeing their AUC, which flatters the CNN and LBP-TOP.",
            bests + baselines,
        ),
        Table(
            "Table 3",
            "The 10-fold comparison: frozen features with folds of patients and of slices.",
            _frozen(results, combiner) + baselines,
            per_slice=True,
        ),
        Table("Table 4", "LBP-TOP under each slice combiner.", results.of("lbp-top") + baselines),
    ]


def _findings(results: Results, combiner: str) -> list[Finding]:
    def chosen(method: str) -> list[Row]:
        return [row for row in results.headline(combiner) if row.method == method]

    frozen, best_cnn = results.of("cnn-svm"), _best(results.of(*PAPER_CNNS))
    splits = _frozen(results, combiner)
    claims = [
        ("Frozen features beat fine-tuning", chosen("cnn-svm"), chosen("cnn-finetune")),
        ("Frozen features beat training from scratch", chosen("cnn-svm"), chosen("cnn-scratch")),
        (
            "The biggest slice is the best combiner",
            [row for row in frozen if row.combiner == "biggest"],
            _best([row for row in frozen if row.combiner != "biggest"]),
        ),
        ("LBP-TOP beats the best CNN", _best(results.of("lbp-top")), best_cnn),
        ("The best CNN beats Fusco's method", best_cnn, chosen("fusco")),
        ("The best CNN beats Glasser's method", best_cnn, chosen("glasser")),
        (
            "Folds of slices inflate the AUC",
            [row for row in splits if row.experiment.leaky],
            [row for row in splits if not row.experiment.leaky],
        ),
    ]
    return [
        Finding(claim, difference)
        for claim, first, second in claims
        if first and second and (difference := results.difference(first[0], second[0]))
    ]


def _frozen(results: Results, combiner: str) -> list[Row]:
    return [row for row in results.rows if (row.method, row.combiner) == ("cnn-svm", combiner)]


def _best(rows: list[Row]) -> list[Row]:
    """The row with the highest AUC, or none of none."""
    return sorted(rows, key=lambda row: -row.auc)[:1]
