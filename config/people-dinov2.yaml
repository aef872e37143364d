# A model for people with the engine `network`: heads on DINOv2, and the named attributes.
# It downloads about 1 GB of images, and caches about 25 GB of tokens.
datasets: [people-dinov2]
