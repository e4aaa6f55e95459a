"""Label sheets, cohorts, cross-validation and phantoms."""
