"""The frame pipeline: motion, tracking, best views and sampling."""
