"""The architectures of the three trained heads: detection, pose and refinement."""

from lcapose.engines.network.layers import Array, Layers, shuffle_pixels, unshuffle_pixels

CELLS_PER_TOKEN = 2  # heatmap cells along a token's side
HEATMAP_SIGMA = 0.8  # in cells: the standard deviation of a target heatmap's Gaussian
REFINEMENT_PATCH_SIZE = 32  # pixels along a side of the refinement head's input

_DILATIONS = (1, 2, 4, 1)
_REFINEMENT_CHANNELS = 24


def run_detection_head(layers: Layers, tokens: Array, is_large: bool = False) -> Array:
    """Predict subject centers and box sizes from the tokens of a full image.

    Args:
        layers: The head's parameters.
        tokens: Shape (batch_size, rows, columns, channels).
        is_large: Selects the wider architecture.

    Returns:
        Shape (batch_size, rows, columns, 5). For each token: the logit that it holds a subject's
        center, the x and y offset to that center in tokens, and the logarithms of the subject's
        width and height in tokens.
    """
    x = layers.apply_linear("embed", tokens, 96 if is_large else 64)
    for block_index, dilation in enumerate(_DILATIONS):
        x = layers.apply_residual_convolution(f"block{block_index}", x, dilation)
    output = layers.apply_linear("out", layers.apply_relu(x), 5, initial_gain=0.1)
    return output + layers.array_module.array([-4, 0, 0, 1, 1], "float32")


def run_pose_head(layers: Layers, tokens: Array, joint_count: int, is_large: bool = False) -> Array:
    """Predict a heatmap for each joint from the tokens of a subject's crop.

    Args:
        layers: The head's parameters.
        tokens: Shape (batch_size, rows, columns, channels).
        joint_count: The number of heatmaps.
        is_large: Selects the wider and deeper architecture.

    Returns:
        Shape (batch_size, 2 * rows, 2 * columns, joint_count). A cell holds the log odds that the
        joint is visible there, against its being occluded or absent.
    """
    x = layers.apply_linear("embed", tokens, 128 if is_large else 96)
    x = x + layers.get_weight("position", x.shape[1:])
    x = layers.apply_residual_convolution("block0", x)
    x = layers.apply_residual_attention("attention", x)
    if is_large:
        x = layers.apply_residual_mlp("mix0", x)
    x = layers.apply_residual_convolution("block1", x, dilation=2)
    x = layers.apply_residual_convolution("block2", x)
    if is_large:
        x = layers.apply_residual_mlp("mix1", x)
    output_channels = CELLS_PER_TOKEN**2 * joint_count
    output = layers.apply_linear("out", layers.apply_relu(x), output_channels, initial_gain=0.1)
    return shuffle_pixels(output) - 4


def run_refinement_head(
    layers: Layers, patches: Array, joint_indices: Array, joint_count: int
) -> Array:
    """Predict the exact position of a joint in each pixel patch.

    Args:
        layers: The head's parameters.
        patches: Shape (batch_size, 32, 32, 3); uint8 RGB.
        joint_indices: Shape (batch_size,); the joint that each patch shows.
        joint_count: The number of joints in the skeleton.

    Returns:
        Shape (batch_size, 32, 32); the unnormalized log-likelihood of each pixel.
    """
    channels = _REFINEMENT_CHANNELS
    x = patches.astype("float32") / 64
    x = unshuffle_pixels(x - x.mean((1, 2), keepdims=True) / 2 - 1)
    x = layers.apply_linear("embed", x, channels, initial_gain=2)
    for block_index, dilation in enumerate(_DILATIONS):
        x = layers.apply_residual_convolution(f"block{block_index}", x, dilation)
        joint_embeddings = layers.get_weight(f"joint{block_index}", (joint_count, 1, 1, channels))
        x = x + joint_embeddings[joint_indices]
    kernels = layers.get_weight("out", (joint_count, channels, 4), initial_std=0.02)[joint_indices]
    output = layers.apply_relu(x).reshape(len(x), -1, channels) @ kernels
    return shuffle_pixels(output.reshape(*x.shape[:3], 4))[..., 0]
