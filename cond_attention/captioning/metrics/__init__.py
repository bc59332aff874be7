"""The caption metrics, with the conventions of COCO's scorer."""
