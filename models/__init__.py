"""Lesions as arrays: measurements, classifiers and the model file."""
