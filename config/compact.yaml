# Train the compact networks for people on COCO train2017, which you download from
# https://cocodataset.org. It needs a GPU; see docs/compact-training.md.
datasets: [train2017]
engine: compact
shards: 8

definitions:
  train2017:
    annotations: coco/annotations/person_keypoints_train2017.json
    images: coco/train2017
    test_share: 0.02
    everyone_labelled: true # images without annotations are negatives

detection: {false_alarms: 0.01}
# compact:
#   initial_model: people # continue from the shipped model
