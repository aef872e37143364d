"""The local adjustment of limbs, and the sub-cell refinement of joints."""
