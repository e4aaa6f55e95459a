"""What the node found in one study, in the form that every output is made from."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from dcenode.models.kinetics import Kinetics, measure_kinetics
from dcenode.models.lesion import Lesion
from dcenode.models.motion import Motion
from dcenode.models.prediction import ModelIdentity, Prediction, Withheld
from dcenode.node.dicom.loading import LoadedLesion
from dcenode.node.dicom.reasons import NotAssessed
from dcenode.node.dicom.study import Study
from dcenode.node.dicom.survey import Skipped


@dataclass(frozen=True, eq=False)
class LesionResult:
    name: str
    lesion: Lesion
    long_axis_mm: float
    short_axis_mm: float
    motion: Motion
    kinetics: Kinetics  # after motion correction, but for the mean signal
    verdict: Prediction | Withheld | None  # None without a model
    source: LoadedLesion | None  # None for NIfTI
    tracking_uid: str | None = None  # the same in every revision

    @property
    def prediction(self) -> Prediction | None:
        return self.verdict if isinstance(self.verdict, Prediction) else None

    def to_json(self) -> dict[str, Any]:
        kinetics, prediction = self.kinetics, self.prediction
        return {
            "name": self.name,
            "tracking_uid": self.tracking_uid,
            "side": self.lesion.side,
            "centre_mm": self.source and self.source.centre_mm.round(2).tolist(),
            "voxels": self.lesion.voxels,
            "volume_mm3": self.lesion.volume_mm3,
            "long_axis_mm": self.long_axis_mm,
            "short_axis_mm": self.short_axis_mm,
            "series_uids": list(self.source.stack.series_uids) if self.source else [],
            "times_s": self.lesion.times_s and list(self.lesion.times_s),
            "early_phase": kinetics.phases.early,
            "late_phase": kinetics.phases.late,
            "largest_shift_mm": self.motion.largest_shift_mm,
            "mean_signal": list(kinetics.mean_signal),
            "region_signal": list(kinetics.region_signal),
            "initial_enhancement_percent": kinetics.initial_enhancement_percent,
            "delayed_change_percent": kinetics.delayed_change_percent,
            "curve_type": kinetics.curve_type,
            "no_curve_type_reason": kinetics.no_curve_type_reason,
            "curve_type_shares": kinetics.shares,
            "prediction": prediction and prediction.label,
            "probability": prediction and prediction.probability,
            "contributions": prediction and dict(prediction.contributions),
            "slice_scores": prediction and self._slice_scores(prediction),
            "withheld": self.verdict.reason if isinstance(self.verdict, Withheld) else None,
            "phantom": self.lesion.phantom,
        }

    def with_prediction_of(self, stored: Mapping[str, Any]) -> "LesionResult":
        """Takes the model's numbers from an earlier `to_json` of the same lesion."""
        if not (self.prediction and stored["prediction"]):
            return self
        indices = {self.slice_number(index): index for index in range(len(self.lesion.mask))}
        scores = {
            indices[one["slice"]]: one["score"]
            for one in stored["slice_scores"]
            if one["slice"] in indices
        }
        said = stored["prediction"], stored["probability"], stored["contributions"]
        return replace(self, verdict=Prediction(*said, scores))

    def slice_number(self, index: int) -> int:
        """Counts from 1: through the dynamic's slices, or for NIfTI through the crop's."""
        return 1 + (self.source.stack_slice(index) if self.source else index)

    def _slice_scores(self, prediction: Prediction) -> list[dict[str, float]]:
        scores = {self.slice_number(i): score for i, score in prediction.slice_scores.items()}
        return [{"slice": number, "score": scores[number]} for number in sorted(scores)]


@dataclass(frozen=True, eq=False)
class StudyResult:
    study: Study | None  # None for NIfTI
    lesions: tuple[LesionResult, ...]
    not_assessed: tuple[NotAssessed, ...]
    skipped: tuple[Skipped, ...]
    model: ModelIdentity | None

    @property
    def phantom(self) -> bool:
        return bool(self.study and self.study.representative.phantom)

    @property
    def located(self) -> list[tuple[LesionResult, LoadedLesion]]:
        """The lesions that have DICOM images, with where they lie on them."""
        return [(lesion, lesion.source) for lesion in self.lesions if lesion.source]

    def to_json(self) -> dict[str, Any]:
        return {
            "study_uid": self.study and self.study.uid,
            "lesions": [lesion.to_json() for lesion in self.lesions],
            "not_assessed": [
                {"name": entry.name, "code": entry.code.value, "reason": entry.reason}
                for entry in self.not_assessed
            ],
            "skipped_rois": [{"name": s.roi.name, "reason": s.reason} for s in self.skipped],
            "model": self.model and asdict(self.model),
        }


def corrected_kinetics(lesion: Lesion, motion: Motion) -> Kinetics:
    """The mean signal stays as acquired, so that it can be checked against the images."""
    acquired = lesion.signal[:, lesion.mask].mean(axis=1, dtype=float)
    kinetics = replace(measure_kinetics(motion.lesion), mean_signal=tuple(acquired.tolist()))
    if motion.untrusted is None:
        return kinetics
    return replace(
        kinetics,
        initial_enhancement_percent=None,
        delayed_change_percent=None,
        curve_type=None,
        no_curve_type_reason=motion.untrusted,
        shares=None,
    )
