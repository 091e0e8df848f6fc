"""Subject mattes: the foreground prior, SAM prompts, cosegmentation and matte refinement."""
