"""Tracking, sampling, DetClust and the update cycle."""
