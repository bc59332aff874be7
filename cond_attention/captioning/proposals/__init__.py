"""Model-labelled captions for photos that have only a tag or nothing."""
