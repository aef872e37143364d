"""Reading and writing images, video, labels and predictions."""
