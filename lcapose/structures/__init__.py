"""The data model: skeletons, instances, labeled images and box geometry."""
