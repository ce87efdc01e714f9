"""The mission folder."""
