"""The `dcenode` command."""
