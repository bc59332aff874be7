"""The page on which a user labels a folder of images, while a model learns from the labels."""
