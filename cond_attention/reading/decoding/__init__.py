"""The rules that turn a reader's logits into a text: constraints, priors and text direction."""
