"""Settings that a site can change."""
