"""The building blocks of models. They are pure Flax, and none reads or writes a file."""
