"""Reads lines of any length and orientation, at their own aspect ratio."""
