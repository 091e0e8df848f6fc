"""One layer's warp field: pose normalization, coarse matching, the STN, refinement and guides."""
