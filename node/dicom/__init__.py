"""From image and ROI files to lesions."""
