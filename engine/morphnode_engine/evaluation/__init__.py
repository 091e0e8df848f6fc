"""Evaluating morphs: the realism of their frames, their alignment, and the evenness of their motion."""
