# All settings and their defaults. Override them with --configfile FILE or --config KEY=VALUE; see
# docs/configuration.md. Relative paths are relative to the working directory.

# BEGIN settings: generated from lcapose/config by `make settings`.

datasets: [drawn] # data sets to train on, by their names under `definitions`
data_dir: null # directory of the published data sets; default: $LCAPOSE_DATA, otherwise data/
results_dir: results # output directory for results, logs and artifacts
# base URL of the data set downloads; a mirror needs the same paths
download_host: 'https://github.com'
# allow retraining although this run omits settings that the existing model was trained with
retrain: false
only_ablations: null # names under `ablations` that the target `ablation` runs; default: all
# `network`, `hog` or `compact`; default: `network` for data sets with `annotations`, otherwise
# `hog`
engine: null
shards: 2 # parallel jobs per sharded stage; set it to the number of cores or nodes
# cross-validation folds that the targets `validation` and `ablation` score
validation_folds: [0, 1, 2, 3, 4]
seed: 0 # random seed

network:
  # the frozen network under the heads; default: `compact`, which is faster, if the labelled images
  # repeat their scenes as video frames do, and otherwise `dinov2`
  backbone: null
  # augmented crops whose tokens are cached, 0.2 MB each; default: from the instance count
  views: null
  # maximum rotation in degrees; default: 180 if the labels have no dominant orientation, otherwise
  # 10 to 30
  rotation: null
  # probability of rotating a view by an arbitrary angle, for subjects that are rarely upside down
  tumbling: 0
  # horizontal flip augmentation; default: on if joint names form left/right pairs and the labels
  # face both directions
  mirror: null
  # tokens per instance crop; more gives a higher resolution, in proportionally more time; default:
  # 256, or down to 144 for small instances under the compact backbone
  crop_tokens: null
  # tokens per image for detection; default: 256 to 1024, from the size of small instances
  finder_tokens: null
  # under `dinov2`, tokens of a second detection pass on images with small detections; default: no
  # such pass
  finer_tokens: null
  blocks: 10 # DINOv2 blocks to run; fewer is faster and less accurate
  # earlier DINOv2 block whose tokens are concatenated to the last one's; doubles the cache
  early_block: null
  # use a wider detection head and a wider, deeper pose head, for thousands of instances
  large_heads: false
  # optimizer steps of the pose head (the other heads scale with it); default: 0.8 per view, or 0.3
  # to 0.4 under the compact backbone
  steps: null
  passes: 2 # forward passes per instance at inference; 1 is faster and slightly less accurate
  sure: 1 # early exit: skip the second pass if the first pass's mean confidence exceeds this
  pixel: true # train and apply the refinement head, which corrects each keypoint from a pixel patch
  # multiply the detection score by the pose confidence, as the compact backbone always does;
  # improves the ranking of people
  rescore: false

compact:
  # sampling weight of each source's people for the pose network, by name in `sources`, or `own` for
  # `annotations`; default: 1
  pose_weights: {}
  max_negatives: 8000 # maximum number of negative (person-free) images that the detector trains on
  # optimizer steps, batch size and peak learning rate of the pose network
  pose: {batch_size: 384, learning_rate: 0.0009, steps: 54255}
  detector: {batch_size: 192, learning_rate: 0.001, steps: 36170} # the same for the detector
  # compact model to continue from, as a file or `people`; default: random weights
  initial_model: null

mixture:
  # pretrained Yang-Ramanan weights to import instead of training: a .mat file, or `buffy` or
  # `parse` to download that model of their release 1.3
  weights: null
  rounds: 12 # rounds of hard example mining and solving; 20 to 35 help on varied poses
  types: 6 # mixture components (types) per part
  cell: 6 # HOG cell size in pixels; 4 is faster and slightly less accurate
  # distance between adjacent parts in cells; more gives a higher resolution at quadratic cost
  spacing: 2.8
  reach: 4 # maximum displacement of a part from its anchor, in cells
  tones: true # add four colour channels to the HOG features
  overhang: 0.4 # fraction of a person's height that may extend below the image
  # also train two fold models, each on half of the instances, for out-of-fold candidates and scores
  halves: true
  views: 700 # augmented positives per round, clipped to between 1/4 and 4 per instance
  backgrounds: 100 # negative (person-free) images per round
  rotation: 20 # maximum rotation in degrees; use 180 for subjects with no dominant orientation
  scale_jitter: 0.1 # maximum scale change in octaves
  grey: 0.05 # probability of converting a view to greyscale
  cut: 0.1 # probability of cropping away the lower part of a view
  wrong_pose_loss: 0.13 # margin per misplaced part; 0 mines negatives from negative images only
  c: 0.0012 # SVM cost parameter C; lower means stronger regularization

search:
  # minimum person height as a fraction of the image's shorter side; default: 0.3, or less if the
  # labelled instances are smaller
  smallest: null
  # pyramid levels per octave of the coarse search, which a local search refines; 10 or more is
  # exhaustive
  levels_per_octave: 3
  # score penalty for people up to half the image's shorter side; 0.5 raises the recall of large
  # people at the same false positive rate
  size_prior: 0

candidates:
  count: 40 # candidates per stick
  views: 1400 # augmented training samples in total, at most 8 per instance
  backgrounds: 60 # negative (person-free) images, used by the binary hinge loss

adjusted:
  body_window: 0.4 # score window below the best pose in step 1 (torso and head)
  upper_window: 0.1 # score window for upper limbs in step 2
  lower_window: 0.1 # score window for lower limbs in step 3
  score_threshold: -1 # the paper's T: in step 1, poses that score below it rank last
  option_count: 100 # the paper's N: the number of best-scoring poses that each step selects from
  # the paper's β for arms: the upper limit of the wrist's relative template response
  max_forearm_match: 0.4
  # the paper's β for legs: the upper limit of the ankle's relative template response
  max_shank_match: 0.8
  arm_area_offset: 3 # the paper's k for arms: part areas added to the wrist's area outside the body
  leg_area_offset: 1 # the paper's k for legs: part areas added to the ankle's area outside the body

lca-paper:
  descriptors: [hog] # descriptors of each candidate (`likeness` is colour similarity)
  mixture_scores: false # use the mixture's scores and the stick's geometry as features
  # use distance, angle and colour similarity of adjacent sticks as pairwise features
  rich_links: false
  pool: 0.08 # keep candidates that score within this margin of the mixture's best pose
  tie: 0 # weight of the distance to the K-Means centroids in relabelling
  exact: false # use exact inference instead of the paper's Algorithm 3
  hinge: binary # hinge loss: `binary` is Eq. 12; `structured` scales the margin with the pose error
  positives: truth # positive examples: the ground-truth boxes (`truth`) or the `nearest` candidates
  c: 0.5 # SVM cost parameter C, summed over all instances
  mining_rounds: 6 # rounds of hard negative mining (the paper's t2)
  mining_pool: 0.5 # like `pool`, during training
  wrong_sticks: all # incorrect sticks that a mined negative must have, for the binary hinge loss
  centred: true # subtract the positives' mean from the features, for the binary hinge loss
  restart: true # reset Pegasos' step size after each mining round
  # latent relabelling rounds (the paper's t1), after one round on the K-Means labels
  relabel_rounds: 3

lca:
  descriptors: [hog, likeness] # descriptors of each candidate (`likeness` is colour similarity)
  mixture_scores: true # use the mixture's scores and the stick's geometry as features
  # use distance, angle and colour similarity of adjacent sticks as pairwise features
  rich_links: true
  pool: 3 # keep candidates that score within this margin of the mixture's best pose
  tie: 10 # weight of the distance to the K-Means centroids in relabelling
  exact: true # use exact inference instead of the paper's Algorithm 3
  # hinge loss: `binary` is Eq. 12; `structured` scales the margin with the pose error
  hinge: structured
  # positive examples: the ground-truth boxes (`truth`) or the `nearest` candidates
  positives: nearest
  c: 4 # SVM cost parameter C, summed over all instances
  mining_rounds: 3 # rounds of hard negative mining (the paper's t2)
  mining_pool: 3 # like `pool`, during training
  wrong_sticks: one # incorrect sticks that a mined negative must have, for the binary hinge loss
  centred: false # subtract the positives' mean from the features, for the binary hinge loss
  restart: false # reset Pegasos' step size after each mining round
  # latent relabelling rounds (the paper's t1), after one round on the K-Means labels
  relabel_rounds: 3

final:
  adjust: true # apply the local adjustment with fitted weights
  refine: true # apply sub-cell keypoint refinement
  twin_cues: true # add cues that compare each limb with its mirror limb to the adjustment

detection:
  # the threshold minimizes the miss rate plus this weight times the false positive rate (the
  # fraction of negative images with a detection), on held-out data
  false_alarm_cost: 1
  # target false positive rate, regardless of the miss rate; overrides `false_alarm_cost`
  false_alarms: null
  # detections kept per image beyond the labelled instances, for threshold-free metrics
  evaluated_people: 3

videos:
  folder: null # directory that is searched recursively for videos
  # a model file, a shipped model or a name in `datasets`; default: the first custom data set's
  # model, otherwise `people`
  model: null
  formats: [dlc.csv] # output formats: any of json, csv, dlc.csv, dlc.h5, slp and nwb
  subjects: null # number of subjects in each video, if known
  smooth: false # smooth each track's keypoints over time
  # [start, stop]: analyse only these frames of each video; stop is excluded, and null is the end
  frames: null
  roi: null # [x, y, width, height]: analyse only this region of each video, in displayed pixels

index:
  directory: null # directory that is searched recursively for photos
  model: people # `people`, or a model file from `lcapose attributes`

# END settings

# Latent clothing attributes, learned without labels. An attribute is skipped if it is null or if the
# skeleton lacks its sticks. `lca-paper` uses the paper_ keys, which follow the paper's Table 1.
attributes:
  sleeve:
    {values: 3, sticks: [upper_arm, lower_arm], descriptor: bare, paper_descriptor: colour}
  neckline:
    {values: 4, sticks: [torso], descriptor: collar, paper_sticks: [torso, head], paper_descriptor: hog}
  pattern:
    {values: 5, sticks: [torso], descriptor: texture, paper_descriptor: lbp}

# Data sets, which `datasets` selects by name. `drawn` renders synthetic images, offline.
definitions:
  drawn:
    drawn: {train: 80, test: 40, backgrounds: 60}
    settings: # less training than the defaults, so that the first run is short
      mixture: {rounds: 5, types: 4, views: 160, backgrounds: 12}
      candidates: {views: 160, backgrounds: 12}
  buffy:
    {sources: [buffy], negatives: inria, settings: {mixture: {rounds: 20}}}
  parse:
    {sources: [parse], negatives: inria, settings: {mixture: {rounds: 34}}} # small and varied
  fashionista:
    {sources: [fashionista], negatives: inria}
  fashionista-upper:
    {sources: [fashionista], negatives: inria, skeleton: upper-body, clothing_photos: true}
  coco-sample:
    {sources: [coco-sample], everyone_labelled: true}
  people-dinov2: # a model for people with the engine `network`
    sources: [coco, lsp-extended, fashionista, buffy, parse]
    negatives: inria
    skeleton: coco
    everyone_labelled: true # holds for COCO; the other sources' images give no negatives
    named_attributes: true
    settings:
      engine: network
      network:
        {views: 48000, steps: 24000, large_heads: true, blocks: 12, early_block: 7, rotation: 30,
         tumbling: 0.06, mirror: true, finder_tokens: 300, finer_tokens: 768,
         sure: 0.72, pixel: false, rescore: true}
      detection: {false_alarms: 0.01}
  # The shipped models, which the target `ship` rebuilds.
  people:
    sources: [coco, lsp-extended, fashionista, buffy, parse]
    negatives: inria
    skeleton: coco
    everyone_labelled: true
    named_attributes: true
    settings:
      engine: compact
      compact: # these sources are too small to train from random weights
        initial_model: people
        pose: {steps: 5000}
        detector: {steps: 3000}
        pose_weights: {coco: 1.5, lsp-extended: 0.8, fashionista: 4, buffy: 3, parse: 4}
      detection: {false_alarms: 0.01}
  upper-body:
    sources: [buffy, parse, fashionista]
    negatives: inria
    skeleton: upper-body
    clothing_photos: true
    settings:
      mixture: {cut: 0.3, rounds: 20} # people are often truncated in users' images
      search: {smallest: 0.3}
      detection: {false_alarms: 0.02}
  full-body:
    sources: [parse, fashionista]
    negatives: inria
    settings:
      mixture: {rounds: 34}
      search: {smallest: 0.3, size_prior: 0.5}
      detection: {false_alarms: 0.02}

# Each ablation overrides some settings, and is compared with the defaults under its method.
ablations:
  no-wrong-poses: {method: mixture, settings: {mixture: {wrong_pose_loss: 0, halves: false}}}
  no-augmentation: {method: mixture, settings: {mixture: {rotation: 0, scale_jitter: 0, halves: false}}}
  no-tones: {method: mixture, settings: {mixture: {tones: false, halves: false}}}
  no-halves: {method: final, settings: {mixture: {halves: false}}}
  exhaustive-search: {method: final, settings: {search: {levels_per_octave: 10}}}
  no-windows:
    method: adjusted
    settings: {adjusted: {body_window: 99, upper_window: 99, lower_window: 99}}
  wide-pool: {method: lca-paper, settings: {lca-paper: {pool: 3}}}
  paper-one-group:
    method: lca-paper
    settings: {attributes: {sleeve: {values: 1}, neckline: {values: 1}, pattern: {values: 1}}}
  paper-no-attributes:
    method: lca-paper
    settings: {attributes: {sleeve: null, neckline: null, pattern: null}}
  paper-exact: {method: lca-paper, settings: {lca-paper: {exact: true}}} # instead of Algorithm 3
  binary-hinge: {method: lca, settings: {lca: {hinge: binary, c: 12}}}
  labelled-positives: {method: lca, settings: {lca: {positives: truth}}}
  free-relabelling: {method: lca, settings: {lca: {tie: 0}}}
  no-mixture-scores: {method: lca, settings: {lca: {mixture_scores: false}}}
  no-rich-links: {method: lca, settings: {lca: {rich_links: false}}}
  no-likeness: {method: lca, settings: {lca: {descriptors: [hog]}}}
  one-group:
    method: final
    settings: {attributes: {sleeve: {values: 1}, neckline: {values: 1}, pattern: {values: 1}}}
  relabel-0: {method: final, settings: {lca: {relabel_rounds: 0}}}
  relabel-1: {method: final, settings: {lca: {relabel_rounds: 1}}}
  relabel-2: {method: final, settings: {lca: {relabel_rounds: 2}}}
  algorithm-3: {method: final, settings: {lca: {exact: false}}}
  no-adjustment: {method: final, settings: {final: {adjust: false}}}
  no-twin-cues: {method: final, settings: {final: {twin_cues: false}}}
  no-refinement: {method: final, settings: {final: {refine: false}}}
