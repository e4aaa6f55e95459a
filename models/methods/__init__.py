"""Ways to score a lesion."""
