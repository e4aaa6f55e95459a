"""The DICOM node: files to lesions, reports, the queue and the network."""
