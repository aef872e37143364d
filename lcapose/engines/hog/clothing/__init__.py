"""The latent clothing attribute model: features, inference and learning."""
