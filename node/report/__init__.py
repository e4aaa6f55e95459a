"""Results as JSON, text, pictures and DICOM objects."""
