"""Reading a short text, such as a house number: its models, data, loss and scores."""
