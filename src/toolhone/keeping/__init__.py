"""Writes down the sources that a plan keeps."""
