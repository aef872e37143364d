"""Training views and inference for networks on the compact backbone."""
