"""Synthetic patients. They prove plumbing, never accuracy.

patient.make_patient     one patient in memory; its `crops()` are `Lesion` values
study.write_study        that patient as DICOM files, in any `layout.Layout`
cohort.make_cohort       many patients; `write_cohort` adds files and a label sheet
protocol, lesion_spec    the grid and times; lesions of a known shape and curve
"""
