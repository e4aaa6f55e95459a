"""Defaults that commands need before, or without, loading the settings."""

from pathlib import Path

DATA = Path("dcenode-data")
PORT = 11112
AE_TITLE = "DCENODE"
SETTLE_S = 60
CONFIG = Path("dcenode.toml")  # what `init` writes
NEW_RETENTION_DAYS = 30  # in a new config; without the setting, nothing is deleted
