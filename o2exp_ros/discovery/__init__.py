"""DetClust, and which clusters become classes."""
