"""Data sets for captioners: COCO, Flickr8k, Flickr30k Entities and synthetic scenes."""
