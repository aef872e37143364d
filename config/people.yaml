# Continue the training of the shipped model `people`. The target `ship` copies the result into the
# package. It needs a GPU.
datasets: [people]
