"""The building blocks of models. Pure Flax: nothing here reads or writes a file."""
