"""Yang and Ramanan's mixture of parts: model, detection, candidates and training."""
