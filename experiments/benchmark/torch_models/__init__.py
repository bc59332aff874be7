"""The conditional reader and captioner in PyTorch, and the conversion of our weights.

Each LSTM step's input depends on the attention of the step before, so the models can use the fused
nn.LSTMCell but not nn.LSTM.
"""
