"""What our objects say of who made them."""

from importlib.metadata import version

from dcenode.node.dicom.instance import PRODUCT

RELEASE = version(PRODUCT)
MAKER = {"Manufacturer": PRODUCT, "ManufacturerModelName": PRODUCT, "SoftwareVersions": RELEASE}
