"""Cross-validation, its statistics and its report."""
