"""Sorts instances into studies."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from dcenode.node.dicom.instance import Instance


@dataclass(frozen=True)
class Study:
    uid: str
    images: tuple[Instance, ...]
    roi_objects: tuple[Instance, ...]
    others: tuple[Instance, ...] = ()  # reports, screenshots and the like
    other_patients_frames: frozenset[str] = frozenset()  # that its ROI objects were drawn in

    @property
    def representative(self) -> Instance:
        return (*self.images, *self.roi_objects, *self.others)[0]

    @property
    def patient_id(self) -> str:
        return self.representative.patient_id

    @property
    def accession(self) -> str:
        return self.representative.accession


def group_studies(instances: Iterable[Instance]) -> list[Study]:
    """Counts each instance once, and moves a misfiled ROI object to the study of its images."""
    unique = _once(instances)
    by_frame: dict[str, list[Instance]] = defaultdict(list)
    for image in unique:
        for frame_uid in image.frame_uids if image.is_image else ():
            by_frame[frame_uid].append(image)

    members: dict[str, list[Instance]] = defaultdict(list)
    foreign: dict[str, set[str]] = defaultdict(set)
    for instance in unique:
        home = instance.study_uid
        if instance.is_roi:
            images = [image for frame in instance.frame_uids for image in by_frame[frame]]
            own = [image for image in images if image.patient_id == instance.patient_id]
            home = _home(instance, own)
            if images and not own:
                foreign[home].update(instance.frame_uids)
        members[home].append(instance)
    return [
        Study(
            uid=uid,
            images=tuple(instance for instance in group if instance.is_image),
            roi_objects=tuple(instance for instance in group if instance.is_roi),
            others=tuple(one for one in group if not (one.is_image or one.is_roi)),
            other_patients_frames=frozenset(foreign[uid]),
        )
        for uid, group in sorted(members.items())
    ]


def _once(instances: Iterable[Instance]) -> list[Instance]:
    """Of an image's copies, the first whole one. An ROI edited under its old UID is no copy."""
    kept: dict[str, list[Instance]] = defaultdict(list)
    for instance in sorted(instances, key=lambda one: (one.uid, bool(one.pixel_problem))):
        earlier = kept[instance.uid]
        if not any(
            not instance.is_roi or filecmp.cmp(one.path, instance.path, shallow=False)
            for one in earlier
        ):
            earlier.append(instance)
    return [instance for copies in kept.values() for instance in copies]


def _home(roi: Instance, images: list[Instance]) -> str:
    """The study of an ROI object, given the patient's images in its frames of reference."""
    references = set(roi.referenced_uids)
    named = {i.study_uid for i in images if i.uid in references or i.series_uid in references}
    # Some anonymisers give all of a patient's visits one frame of reference. An ROI that names
    # other images, on another day, is waiting for those.
    plausible = {i.study_uid for i in images if not references or i.study_date == roi.study_date}
    studies = named or plausible
    filed_with_images = any(image.study_uid == roi.study_uid for image in images)
    if len(studies) == 1 and (named or not filed_with_images):
        return studies.pop()
    return roi.study_uid
