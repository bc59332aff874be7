"""Pure Flax modules. Nothing here reads or writes a file."""
