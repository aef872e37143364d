"""Published, synthetic and custom data sets, and their splits."""
