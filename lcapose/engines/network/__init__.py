"""The `network` engine: a frozen DINOv2 backbone with small trained heads."""
