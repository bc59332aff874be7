"""Opens image files, and crops and resizes them."""
