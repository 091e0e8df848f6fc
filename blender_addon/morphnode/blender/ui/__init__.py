"""The panels, the operators, and the shots and sequences that they make."""
