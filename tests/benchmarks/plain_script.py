"""What one would write in an afternoon: read a study, stack it, run a model, write the SR.

It checks nothing and trusts the headers. The crop, the motion correction, the measurements and the
model's heads are the product's own code, so only the network's calls and the DICOM work differ.
"""

from collections import defaultdict
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import torch
from skimage.draw import polygon2mask
from skimage.measure import find_contours

from dcenode.models.backbones import Backbone
from dcenode.models.crop import crop_lesion
from dcenode.models.model_file import load_model
from dcenode.node.report import concepts
from dcenode.node.services.assess import assess_lesion


class SliceBySlice(Backbone):
    def outputs(self, network, tiles):
        with torch.inference_mode():
            rows = [network(self.as_input(tile[None], torch.device("cpu"))) for tile in tiles]
        return torch.cat(rows).numpy()


def load_plain_model(path):
    model = load_model(path)
    backbone = SliceBySlice.restore(model.method.backbone.settings(), model.method.backbone.weights)
    return replace(model, method=replace(model.method, backbone=backbone))


def answer(image_paths, roi_path, model, out, series_number=None):
    """`series_number` names the dynamic, in a study that holds other scans too."""
    images = [pydicom.dcmread(path) for path in image_paths]
    images = [image for image in images if series_number in (None, image.SeriesNumber)]
    signal, affine, times_s, sources = stack(images)
    roi = pydicom.dcmread(roi_path)
    mask = (read_seg if roi.Modality == "SEG" else read_rtstruct)(roi, affine, signal.shape[1:])
    lesion = crop_lesion(signal, mask, affine, times_s=times_s, phantom=True)
    result = assess_lesion("Lesion", lesion, model)
    report(result, mask, sources[result.kinetics.phases.early]).save_as(out)


def frames(image):
    """The position, time, pixels and source of each frame."""
    if "PerFrameFunctionalGroupsSequence" not in image:
        time_s = seconds(image.AcquisitionTime) + image.get("TriggerTime", 0) / 1000
        yield image.ImagePositionPatient, time_s, image.pixel_array, (image, None)
        return
    for index, groups in enumerate(image.PerFrameFunctionalGroupsSequence):
        time_s = seconds(groups.FrameContentSequence[0].FrameAcquisitionDateTime[8:])
        position = groups.PlanePositionSequence[0].ImagePositionPatient
        yield position, time_s, image.pixel_array[index], (image, [index + 1])


def seconds(time):
    return int(time[:2]) * 3600 + int(time[2:4]) * 60 + float(time[4:])


def stack(images):
    plane = measures = images[0]
    if shared := plane.get("SharedFunctionalGroupsSequence"):
        plane, measures = shared[0].PlaneOrientationSequence[0], shared[0].PixelMeasuresSequence[0]
    across, down = np.reshape(plane.ImageOrientationPatient, (2, 3))
    normal = np.cross(across, down)
    by_depth = defaultdict(list)
    for image in images:
        for frame in frames(image):
            by_depth[round(np.dot(frame[0], normal), 2)].append(frame)
    slices = [sorted(by_depth[depth], key=lambda frame: frame[1]) for depth in sorted(by_depth)]
    phases = list(zip(*slices, strict=True))
    first, last = np.array(phases[0][0][0]), np.array(phases[0][-1][0])
    affine = np.eye(4)
    row_mm, column_mm = measures.PixelSpacing
    steps = [(last - first) / (len(slices) - 1), down * row_mm, across * column_mm, first]
    affine[:3] = np.column_stack(steps)
    starts_s = [min(frame[1] for frame in phase) for phase in phases]
    return (
        np.array([[frame[2] for frame in phase] for phase in phases]),
        affine,
        tuple(start - starts_s[0] for start in starts_s),
        [[frame[3] for frame in phase] for phase in phases],
    )


def indices(points_mm, affine):
    return (np.reshape(points_mm, (-1, 3)) - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T


def read_seg(seg, affine, shape):
    mask = np.zeros(shape, dtype=bool)
    pixels = seg.pixel_array.reshape(-1, *shape[1:])
    for groups, frame in zip(seg.PerFrameFunctionalGroupsSequence, pixels, strict=True):
        position = groups.PlanePositionSequence[0].ImagePositionPatient
        mask[round(indices(position, affine)[0, 0])] = frame > 0
    return mask


def read_rtstruct(structures, affine, shape):
    mask = np.zeros(shape, dtype=bool)
    for contour in structures.ROIContourSequence[0].ContourSequence:
        points = indices(contour.ContourData, affine)
        mask[round(points[0, 0])] ^= polygon2mask(shape[1:], points[:, 1:])
    return mask


def report(result, mask, sources):
    regions, evidence = [], {}
    for index in np.flatnonzero(mask.any(axis=(1, 2))):
        image, frame_numbers = sources[index]
        evidence[image.SOPInstanceUID] = image
        cited = hd.sr.SourceImageForRegion(image.SOPClassUID, image.SOPInstanceUID, frame_numbers)
        for outline in find_contours(mask[index], 0.5):
            regions.append(hd.sr.ImageRegion("POLYLINE", outline[:, ::-1] + 0.5, cited))
    numbers = [
        (concepts.VOLUME, result.lesion.volume_mm3 / 1000, concepts.CUBIC_CENTIMETRE),
        (concepts.LONG_AXIS, result.long_axis_mm, concepts.MILLIMETRE),
        (concepts.SHORT_AXIS, result.short_axis_mm, concepts.MILLIMETRE),
    ]
    if result.prediction:
        percent = 100 * result.prediction.probability
        numbers.append((concepts.PROBABILITY_OF_CANCER, percent, concepts.PERCENT))
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(hd.UID(), result.name),
        referenced_regions=regions,
        finding_type=concepts.LESION,
        measurements=[hd.sr.Measurement(name, round(n, 4), unit) for name, n, unit in numbers],
    )
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=hd.UID())
    context = hd.sr.ObservationContext(
        observer_device_context=hd.sr.ObserverContext(concepts.DEVICE, device)
    )
    return hd.sr.Comprehensive3DSR(
        evidence=list(evidence.values()),
        content=hd.sr.MeasurementReport(context, concepts.MR_PROCEDURE, [group])[0],
        series_instance_uid=hd.UID(),
        series_number=9001,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="a script",
    )
