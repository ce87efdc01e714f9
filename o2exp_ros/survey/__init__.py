"""Counts, the dive report and the exports."""
