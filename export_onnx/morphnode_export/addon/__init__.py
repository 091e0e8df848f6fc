"""The Blender extension's zip files, and the demo's .blend."""
