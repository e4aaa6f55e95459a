"""DICOM associations, in and out."""
