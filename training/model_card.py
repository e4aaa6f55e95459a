"""A trained model's card, for people and for programs."""

from dataclasses import asdict
from typing import Any

from dcenode.models.card import Protocols, Validation
from dcenode.models.decision import cancers_needed
from dcenode.models.guard import TRAITS, Guard
from dcenode.models.model import Model
from dcenode.node.config.printable import printable
from dcenode.training.evaluation.summary import in_percent, with_interval

_LEAST_USUAL_PATIENTS = 40


def cautions(model: Model) -> list[str]:
    cohort, asked = model.trained_on, model.decision.sensitivity
    found = []
    if cohort.validation.auc.low <= 0.5:
        found.append("It may be no better than chance: do not rely on this model's answers.")
    if (gain := cohort.validation.auc_over_size).low <= 0:
        found.append(
            f"It {'may be' if gain.value > 0 else 'is'} no better than size alone on this cohort: "
            f"the difference in AUC is {with_interval(gain, signed=True)}."
        )
    if cohort.malignant < cancers_needed(asked):
        found.append(
            f"A sensitivity of {100 * asked:g} % takes {cancers_needed(asked)} malignant lesions "
            f"to set, and there are {cohort.malignant}: expect less."
        )
    if cohort.patients < _LEAST_USUAL_PATIENTS:
        found.append(f"With under {_LEAST_USUAL_PATIENTS} patients, its probabilities are rough.")
    if cohort.phantom:
        found.append(
            "It was trained on phantoms: its figures prove no accuracy, and it scores no patient."
        )
    return found


def card_record(model: Model) -> dict[str, Any]:
    return {
        **asdict(model.identity),
        "settings": model.method.settings(),
        "branch_weights": model.method.branch_weights(model.state),
        "decision": asdict(model.decision),
        "guard": asdict(model.guard),
        "trained_on": asdict(model.trained_on),
        "cautions": cautions(model),
    }


def card_text(model: Model) -> str:
    cohort, decision = model.trained_on, model.decision
    weights = model.method.branch_weights(model.state)
    sections: dict[str, dict[str, str | None]] = {
        "Model": {
            "Method": model.method.name,
            "Backbone": model.method.backbone_name,
            "Combiner": decision.combiner,
            "Branch weights": ", ".join(f"{name} {share:.2f}" for name, share in weights.items()),
            "Calibration": f"log odds = {decision.slope:.2f} x score {decision.intercept:+.2f}",
            "Threshold": threshold_text(model),
            "SHA-256": model.sha256,
            "Trained with": f"dcenode {cohort.versions.get('dcenode')}, seed {cohort.seed}",
        },
        "Cohort": {
            "Patients": f"{cohort.patients}{', with phantoms' if cohort.phantom else ''}",
            "Lesions": f"{cohort.malignant} malignant, {cohort.benign} benign",
        },
        "Protocol": _protocol_lines(cohort.protocols),
        f"Cross-validated on {cohort.validation.folds} folds of patients, with 95 % intervals": (
            _validation_lines(cohort.validation)
        ),
        "It withholds outside these limits": _guard_lines(model.guard),
    }
    lines = []
    for title, facts in sections.items():
        lines += [title, *(f"  {name:<32}{text}" for name, text in facts.items() if text), ""]
    lines += [*cautions(model), "Research software, not a medical device."]
    return "\n".join(map(printable, lines))


def threshold_text(model: Model) -> str:
    return (
        f"malignant from probability {model.decision.threshold:.3f} up, "
        f"for a sensitivity of {100 * model.decision.sensitivity:g} %"
    )


def _protocol_lines(protocols: Protocols) -> dict[str, str | None]:
    delays_s = protocols.early_to_late_s
    return {
        "Phases": _span(protocols.phases, ""),
        "From the early to the late one": _span(delays_s, " s") if delays_s else "unknown",
        "Pixel size": _span(protocols.pixel_mm, " mm"),
        "Slice spacing": _span(protocols.slice_mm, " mm"),
    }


def _guard_lines(guard: Guard) -> dict[str, str | None]:
    least = guard.least_untimed_phases
    return {
        **{t.name.capitalize(): guard.span(t) for t in TRAITS if t.name in guard.limits},
        "Phases, with unknown times": f"{least} or more" if least else None,
    }


def _validation_lines(validation: Validation) -> dict[str, str | None]:
    operating, slope = validation.operating, validation.operating.calibration_slope
    return {
        "AUC": with_interval(validation.auc),
        "AUC of size alone": with_interval(validation.size_auc),
        "Difference": with_interval(validation.auc_over_size, signed=True),
        "Sensitivity at the threshold": in_percent(operating.sensitivity),
        "Specificity at the threshold": in_percent(operating.specificity),
        "Calibration slope": with_interval(slope) if slope else "none: the classes do not overlap",
        "Brier score": f"{operating.brier_score:.3f}",
        "Withheld by the guard": f"{100 * operating.withheld_share:.1f} %",
    }


def _span(extremes: tuple[float, float], unit: str) -> str:
    return " to ".join(dict.fromkeys(f"{round(value, 2):g}" for value in extremes)) + unit
