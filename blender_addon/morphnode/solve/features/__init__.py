"""Per-image preprocessing, the pretrained backbones, and the cache of their outputs."""
