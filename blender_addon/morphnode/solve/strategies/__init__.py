"""The ways to split a pair into layers, one module each. `selection.py` chooses among them."""
