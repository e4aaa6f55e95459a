"""The codes that the report uses."""

from pydicom.sr.coding import Code

from dcenode.models.kinetics import CurveType
from dcenode.models.lesion import Side
from dcenode.models.prediction import Label

PRIVATE_SCHEME = "99DCENODE"

MEASUREMENT_REPORT = Code("126000", "DCM", "Imaging Measurement Report")
DYNAMIC_CONTRAST_REPORT = Code("126002", "DCM", "Dynamic Contrast MR Measurement Report")
PROCEDURE_REPORTED = Code("121058", "DCM", "Procedure reported")
MR_PROCEDURE = Code("25056-3", "LN", "MRI unspecified body region")
IMAGING_MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
DEVICE = Code("121007", "DCM", "Device")
PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
COMMENT = Code("121106", "DCM", "Comment")
LANGUAGE = Code("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Code("en-US", "RFC5646", "English (United States)")
OBSERVER_TYPE = Code("121005", "DCM", "Observer Type")
DEVICE_UID = Code("121012", "DCM", "Device Observer UID")
DEVICE_NAME = Code("121013", "DCM", "Device Observer Name")
ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")
ALGORITHM_PARAMETERS = Code("111002", "DCM", "Algorithm Parameters")

MEASUREMENT_GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_IDENTIFIER = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
FINDING = Code("121071", "DCM", "Finding")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
IMAGE_REGION = Code("111030", "DCM", "Image Region")
SOURCE = Code("260753009", "SCT", "Source")

LESION = Code("52988006", "SCT", "Lesion")
PROBABILITY_OF_CANCER = Code("111047", "DCM", "Probability of cancer")
VOLUME = Code("118565006", "SCT", "Volume")
LONG_AXIS = Code("103339001", "SCT", "Long axis")
SHORT_AXIS = Code("103340004", "SCT", "Short axis")
ENHANCEMENT_PATTERN = Code("RID6058", "RADLEX", "Enhancement pattern")

SITES: dict[Side | None, Code] = {
    "left": Code("80248007", "SCT", "Left breast"),
    "right": Code("73056007", "SCT", "Right breast"),
    None: Code("76752008", "SCT", "Breast"),
}
CLASSES: dict[Label, Code] = {
    "benign": Code("30807003", "SCT", "Benign"),
    "malignant": Code("21594007", "SCT", "Malignant"),
}
PATTERNS: dict[CurveType, Code] = {
    "persistent": Code("130597", "DCM", "Persistent"),
    "plateau": Code("130598", "DCM", "Plateau"),
    "washout": Code("130599", "DCM", "Washout"),
}

PREDICTED_CLASS = Code("CLASS", PRIVATE_SCHEME, "Predicted class")
THRESHOLD = Code("THRESHOLD", PRIVATE_SCHEME, "Probability threshold")
INITIAL_ENHANCEMENT = Code("INITIAL", PRIVATE_SCHEME, "Initial enhancement")
DELAYED_CHANGE = Code("DELAYED", PRIVATE_SCHEME, "Delayed change")
NOT_ASSESSED = Code("NOT_ASSESSED", PRIVATE_SCHEME, "Not assessed")
WITHHELD = Code("WITHHELD", PRIVATE_SCHEME, "Probability withheld for")
NOT_ASSESSED_COUNT = Code("UNASSESSED", PRIVATE_SCHEME, "Not assessed in this study")
LARGEST_SHIFT = Code("SHIFT", PRIVATE_SCHEME, "Largest shift between phases")
SHARES: dict[CurveType, Code] = {
    "persistent": Code("PERSISTENT", PRIVATE_SCHEME, "Persistent share"),
    "plateau": Code("PLATEAU", PRIVATE_SCHEME, "Plateau share"),
    "washout": Code("WASHOUT", PRIVATE_SCHEME, "Washout share"),
}

ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
PDF_TITLE = Code("18748-4", "LN", "Diagnostic Imaging Report")

LESIONS = Code("{lesion}", "UCUM", "lesion")
PERCENT = Code("%", "UCUM", "%")
MILLIMETRE = Code("mm", "UCUM", "mm")
CUBIC_CENTIMETRE = Code("cm3", "UCUM", "cm3")
