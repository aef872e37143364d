# The `hog` models in lcapose/models. Rebuild them with the target `ship`.
datasets: [upper-body, full-body]
