"""Image features: HOG cells of an image, and descriptors of oriented patches."""
