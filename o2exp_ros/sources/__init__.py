"""Readers of video, image folders, bags and data sets."""
