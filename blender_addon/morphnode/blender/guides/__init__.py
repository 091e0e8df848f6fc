"""A node's guides: a mask whose splines on layers A and B pair up in order, and the pairs' properties."""
