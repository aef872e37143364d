# A custom data set. Only `annotations` is required. See docs/own-data.md.
datasets: [mine]
# engine: hog # the papers' system instead of the network; it reads `attributes` and `limbs`

definitions:
  mine:
    # COCO keypoints, or a DeepLabCut, Lightning Pose, SLEAP or YOLO-pose project.
    annotations: my-data/annotations/person_keypoints_default.json
    images: my-data/images # by default the directory of the annotations

    # A separate test split. Without it, a `test_share` of the videos or frame runs is held out.
    # test_annotations: my-data/test/_annotations.coco.json
    # test_images: my-data/test

    # category: mouse # required if several categories have different joints
    # labelled_on: displayed # or `stored`, if the labeling tool ignores EXIF orientation

    # Images without subjects make scores comparable between images: a directory, or `inria`.
    # negatives: my-data/empty
    # everyone_labelled: true # unannotated images are negatives, and hog mines the backgrounds

    # By default the tree of joints is derived from the labels' edges and poses.
    # skeleton:
    #   edges: [[hips, chest], [chest, head], [chest, elbow], [elbow, paw]] # the trunk first
    #   limbs: [[chest, elbow, paw]] # for the local adjustment

    # A stick is named after the joint that it leads to.
    # attributes:
    #   coat: {sticks: [chest], descriptor: colour, values: 3}

    # Any setting, for this data set only.
    # settings: {network: {views: 4000}}
