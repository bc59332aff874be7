"""Finds the many texts of a page or a photo, and reads each of them."""
