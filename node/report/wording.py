"""The sentences that the terminal and the DICOM report share."""

from dcenode.models.kinetics import CurveType
from dcenode.models.lesion import Side
from dcenode.models.prediction import Withheld
from dcenode.node.report.result import LesionResult

RESEARCH_USE = "Unverified output of research software, not a medical device."
NOT_BENIGN = "This does not mean that the lesion is benign."
PHANTOM = "This is a phantom: its result proves the plumbing, never accuracy."

_READINGS: dict[CurveType, str] = {
    "persistent": "type I (persistent), typical of benign lesions. Type I does not exclude cancer",
    "plateau": "type II (plateau), typical of probably malignant lesions",
    "washout": "type III (washout), typical of malignant lesions",
}


def curve_reading(result: LesionResult) -> str:
    curve_type = result.kinetics.curve_type
    if curve_type is None:
        return f"No curve type: {result.kinetics.no_curve_type_reason}."
    return f"By the curve-type rule, the most suspicious region is {_READINGS[curve_type]}."


def no_probability(result: LesionResult) -> str | None:
    if isinstance(result.verdict, Withheld):
        return f"Probability withheld: {result.verdict.reason.rstrip('.')}."
    return None if result.verdict else "No probability: no trained model is in use."


def phases_used(result: LesionResult) -> str:
    times_s, phases = result.lesion.times_s, result.kinetics.phases

    def name(phase: int) -> str:
        return f"{phase} ({times_s[phase]:.0f} s)" if times_s else str(phase)

    return (
        f"Of {result.lesion.phases - 1} post-contrast phases, early is {name(phases.early)} "
        f"and late is {name(phases.late)}{'' if times_s else '; their times are unknown'}."
    )


def motion_corrected(result: LesionResult) -> str | None:
    if result.motion.untrusted:
        return None  # the curve reading gives the reason
    if shift_mm := result.motion.largest_shift_mm:
        return f"Motion of up to {shift_mm:.1f} mm between phases was corrected."
    return "No motion between phases was found."


def reasons(result: LesionResult) -> str | None:
    if not (result.prediction and result.prediction.contributions):
        return None
    parts = (f"{name} {odds:+.2f}" for name, odds in result.prediction.contributions.items())
    return f"Contributions to the log odds of cancer: {', '.join(parts)}."


def percent(probability: float) -> str:
    """Never rounds to a certainty."""
    if not 0.005 < probability < 0.995:
        return "<1 %" if probability < 0.5 else ">99 %"
    return f"{100 * probability:.0f} %"


def breast(side: Side | None) -> str:
    return f"{side} breast" if side else "side unknown"
