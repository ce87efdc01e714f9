"""Base and incremental training."""
