"""The tolerances of color, motion and descriptors that several stages share."""

# The display-encoded difference that sensor noise explains.
NOISE_LEVEL = 0.02
# The difference from which two colors belong to different surfaces.
COLOR_TOLERANCE = 4 * NOISE_LEVEL
# The precision of a motion estimate, in pixels of the images that it is measured on. A smaller motion is
# noise, and an iteration whose step is smaller has converged.
MOTION_PRECISION = 0.1
# An iteration that has not converged stops after this many steps.
MAX_ITERATIONS = 6
# DINOv2's descriptors match across a rotation of up to this many degrees.
MAX_DESCRIPTOR_ROTATION = 22
