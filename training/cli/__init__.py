"""Commands that join `dcenode` through the `dcenode.commands` entry points."""
