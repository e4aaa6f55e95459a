"""Defaults that commands need before, or without, loading the settings."""

from pathlib import Path

DATA = Path("dcenode-data")
PORT = 11112
AE_TITLE = "DCENODE"
SETTLE_S = 60
