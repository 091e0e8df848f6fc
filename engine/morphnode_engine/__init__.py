"""The networks, their training and their evaluation, in PyTorch."""
