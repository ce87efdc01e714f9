"""Running the detectors on frames."""
