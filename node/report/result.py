"""What the node found in one study, in the form that every output is made from."""

from dataclasses import asdict, dataclass
from typing import Any

from dcenode.models.kinetics import Kinetics
from dcenode.models.lesion import Lesion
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
    kinetics: Kinetics
    verdict: Prediction | Withheld | None  # None without a model
    source: LoadedLesion | None  # None for NIfTI

    @property
    def prediction(self) -> Prediction | None:
        return self.verdict if isinstance(self.verdict, Prediction) else None

    def to_json(self) -> dict[str, Any]:
        kinetics, prediction = self.kinetics, self.prediction
        return {
            "name": self.name,
            "side": self.lesion.side,
            "voxels": self.lesion.voxels,
            "volume_mm3": self.lesion.volume_mm3,
            "long_axis_mm": self.long_axis_mm,
            "short_axis_mm": self.short_axis_mm,
            "series_uids": list(self.source.stack.series_uids) if self.source else [],
            "times_s": self.lesion.times_s and list(self.lesion.times_s),
            "early_phase": kinetics.phases.early,
            "late_phase": kinetics.phases.late,
            "mean_signal": list(kinetics.mean_signal),
            "region_signal": list(kinetics.region_signal),
            "initial_enhancement_percent": kinetics.initial_enhancement_percent,
            "delayed_change_percent": kinetics.delayed_change_percent,
            "curve_type": kinetics.curve_type,
            "no_curve_type_reason": kinetics.no_curve_type_reason,
            "curve_type_shares": kinetics.shares,
            "prediction": prediction and prediction.label,
            "probability": prediction and prediction.probability,
            "withheld": self.verdict.reason if isinstance(self.verdict, Withheld) else None,
            "phantom": self.lesion.phantom,
        }


@dataclass(frozen=True, eq=False)
class StudyResult:
    study: Study | None  # None for NIfTI
    lesions: tuple[LesionResult, ...]
    not_assessed: tuple[NotAssessed, ...]
    skipped: tuple[Skipped, ...]
    model: ModelIdentity | None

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
