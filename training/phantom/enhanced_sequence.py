"""The pulse sequence in the detail that an Enhanced MR object must give."""

from dcenode.training.phantom.exam import dataset
from dcenode.training.phantom.vendors import Attributes


def pulse_sequence(classic: Attributes) -> Attributes:
    echo_planar = "EP" in classic["ScanningSequence"]
    volume = classic["MRAcquisitionType"] == "3D"
    return {
        "PulseSequenceName": classic.get("SequenceName", "T1FFE"),
        "MRAcquisitionType": classic["MRAcquisitionType"],
        "EchoPulseSequence": "SPIN" if echo_planar else "GRADIENT",
        **({"MultipleSpinEcho": "NO"} if echo_planar else {}),
        "MultiPlanarExcitation": "NO",
        "PhaseContrast": "NO",
        "TimeOfFlightContrast": "NO",
        "SteadyStatePulseSequence": "NONE",
        "EchoPlanarPulseSequence": "YES" if echo_planar else "NO",
        "SaturationRecovery": "NO",
        "SpectrallySelectedSuppression": "FAT" if classic["ScanOptions"] else "NONE",
        "OversamplingPhase": "NONE",
        "GeometryOfKSpaceTraversal": "RECTILINEAR",
        "RectilinearPhaseEncodeReordering": "LINEAR",
        "SegmentedKSpaceTraversal": "FULL",
        **({"CoverageOfKSpace": "FULL"} if volume else {}),
        "NumberOfKSpaceTrajectories": 1,
    }


def sequence_groups(classic: Attributes) -> Attributes:
    volume = classic["MRAcquisitionType"] == "3D"
    groups: dict[str, Attributes] = {
        "MRTimingAndRelatedParametersSequence": {
            "RepetitionTime": classic["RepetitionTime"],
            "FlipAngle": classic["FlipAngle"],
            "EchoTrainLength": classic["EchoTrainLength"],
            "RFEchoTrainLength": 0,
            "GradientEchoTrainLength": classic["EchoTrainLength"],
            "OperatingModeSequence": [dataset(OperatingModeType="RF", OperatingMode="IEC_NORMAL")],
            "SpecificAbsorptionRateSequence": [
                dataset(
                    SpecificAbsorptionRateDefinition="IEC_WHOLE_BODY",
                    SpecificAbsorptionRateValue=0.3,
                )
            ],
        },
        "MRFOVGeometrySequence": {
            "InPlanePhaseEncodingDirection": "ROW",
            "MRAcquisitionFrequencyEncodingSteps": classic["Rows"],
            "MRAcquisitionPhaseEncodingStepsInPlane": classic["Columns"],
            **({"MRAcquisitionPhaseEncodingStepsOutOfPlane": 64} if volume else {}),
            "PercentSampling": 100,
            "PercentPhaseFieldOfView": 100,
        },
        "MRModifierSequence": {
            "InversionRecovery": "NO",
            "FlowCompensation": "NONE",
            **({"Spoiling": "RF"} if volume else {}),
            "T2Preparation": "NO",
            "SpectrallySelectedExcitation": "NONE",
            "SpatialPresaturation": "NONE",
            "PartialFourier": "NO",
            "ParallelAcquisition": "NO",
        },
        "MRImagingModifierSequence": {
            "MagnetizationTransfer": "NONE",
            "BloodSignalNulling": "NO",
            "Tagging": "NONE",
            "TransmitterFrequency": 63.87,
            "PixelBandwidth": 400,
        },
        "MRReceiveCoilSequence": {
            "ReceiveCoilName": classic["ReceiveCoilName"],
            "ReceiveCoilManufacturerName": "",
            "ReceiveCoilType": "SURFACE",
            "QuadratureReceiveCoil": "NO",
        },
        "MRTransmitCoilSequence": {
            "TransmitCoilName": "Body",
            "TransmitCoilManufacturerName": "",
            "TransmitCoilType": "BODY",
        },
        "MRAveragesSequence": {"NumberOfAverages": 1},
    }
    return {keyword: [dataset(item)] for keyword, item in groups.items()}
