"""The `o2exp` command."""
