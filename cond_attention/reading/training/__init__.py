"""What only the training of a reader needs: augmentation, the loss and the input size."""
