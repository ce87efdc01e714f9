"""Settings, and the error for bad input."""
