"""Synthetic patients. They prove plumbing, never accuracy."""
