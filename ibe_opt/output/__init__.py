"""Writes results beside the user's own files: one run at a time, all files or none, replacing only earlier results."""
