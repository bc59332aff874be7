"""Renders the synthetic lines, pages and scenes on which the `text` model trains."""
