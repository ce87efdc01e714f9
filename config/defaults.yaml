# Every setting with its default, and its range in brackets. Copy what you want to change into a file
# of your own, and give that as `--config FILE` or `config:=FILE`.

# Detection.
detect:
  # auto takes cuda where there is a GPU, else openvino (int8); torch is the slow reference
  engine: auto
  # Regions that each detector looks at; a crowded frame gets more [1, 2000]
  proposals: 100
  # Share of centerness in OpenSLD's objectness; 0.5 is eq. 1 [0, 1]
  centerness: 0.5
  # Least score at which a class counts as recognised [0, 1]
  class_score: 0.33
  # Least score at which an unknown object is shown [0, 1]
  unknown_score: 0.6

# The sample buffer.
sample:
  # Take no samples; detection and counting go on
  paused: false
  # Where depth is known, sample and count only from this many metres [-10, 1000]
  least_depth: 0.5
  # An image that is black where the picture is to be ignored
  mask: ""
  # Least score at which an unknown object is tracked and sampled, if it is not shown [0, 1]
  least_score: 0.5
  # Least time between sampled frames of one scene, in seconds [0, 3600]
  interval: 0.5
  # Most unknown objects sampled from a frame [1, 100]
  per_frame: 10
  # Best views kept of each track [1, 100]
  views_per_track: 6
  # Most samples waiting for a class; the weak and old go first [10, 5000]
  capacity: 1500

# The second look.
look:
  # Of the waiting tracks, so many of the best get one; 0 switches it off [0, 5000]
  most_tracks: 600
  # A YAML file of more names for it to choose from
  vocabulary: ""

# DetClust.
cluster:
  # K of the cosine density [1, 200]
  neighbours: 8
  # A sample whose centre score falls below this share of its density starts no cluster [0, 1]
  stop_ratio: 0.6
  # Stop when the best centre score falls below this [0, 1]
  least_density: 0.3
  # Fewest separate tracks that make a class [2, 1000]
  least_tracks: 6
  # A cluster with a lower mean unknown score is dropped [0, 1]
  least_score: 0.55
  # So is one more like base training's stones; 1 is a typical stone [0, 2]
  most_stoniness: 1.0
  # So is one with a greater share of seabed patches [0, 1]
  most_seabed: 0.25
  # Likewise, of animals of the base classes [0, 1]
  most_familiar: 0.4
  # Least cosine between two centres that are one class [0, 1]
  same_class: 0.5
  # A cluster waits if it has under this share of the best one's evidence [0, 1]
  least_evidence: 0.1
  # Most classes that one update adds [1, 50]
  most_new_classes: 4

# Updates during a dive.
learn:
  # Seconds between updates [1, 86400]
  period: 300.0
  # Seconds after which a live update is given up as hung [1, 86400]
  timeout: 1200.0
  # Optimiser steps of an update [2, 100000]
  steps: 360
  # Most frames that an update learns from [1, 500]
  frames: 60
  # Altered copies of those frames, in all [0, 500]
  copies: 80
  # Peak AdamW rate of BSDet's heads [0, 1]
  learning_rate: 0.001
  # Peak SGD rate of BSDet's neck, before rescaling [0, 10]
  neck_learning_rate: 0.05
  # Factor on the RPN's gradient into the neck (lambda r) [0, 1]
  rpn_gradient: 1.0
  # Factor on the RoI head's gradient into the neck (lambda h) [0, 1]
  head_gradient: 1.0
  # Weight of the distillation losses [0, 1000]
  distillation: 1.5
  # Weight of DEUS's energy-based known distinction [0, 1000]
  ekd: 0.0
  # Herded exemplars stored for each learned class [4, 200]
  exemplars_per_class: 16
  # An update that loses more mAP (0-1) on held-out exemplars is dropped [0, 1]
  most_forgetting: 0.08
  # A new class that is shown on a smaller share of its held-out views is dropped [0, 1]
  least_recall: 0.4
  # Seed of the updates [0, 2147483647]
  seed: 0

# The camera, for placing sightings on the seabed.
camera:
  # A ROS camera calibration file, made under water
  calibration: ""
  # Horizontal, in degrees, where there is no calibration [5, 170]
  field_of_view: 80.0
  # Metres that the camera sits ahead of the vehicle's centre [-10, 10]
  forward: 0.2

# What a live mission keeps of the vehicle's streams.
keep:
  # The video as it arrives
  video: true
  # The MAVLink log
  mavlink: true
  # Gigabytes of disk that video and bags leave free [0, 10000]
  reserve: 1.0

# The architecture. `train` reads it and stores it in the model.
model:
  # The timm feature backbone
  backbone: mobilenetv3_large_100.ra_in1k
  # Frames are scaled to this longer side, in pixels [64, 2048]
  input_size: 576
  # Channels of each detector's neck [8, 512]
  neck_width: 64
  # Width of each detector's RoI head [16, 2048]
  head_width: 256
  # Give BSDet a backbone of its own, which learns during a dive
  separate_detectors: false
  # Part known from unknown in ETF subspaces, and calibrate the unknown logit
  eus: false

# Base training.
train:
  # Optimiser steps [1, 10000000]
  steps: 5000
  # Crops in a step [2, 1024]
  batch_size: 16
  # Crops come from images of this times model.input_size [0.25, 4]
  image_scale: 1.111
  # Side of a crop, in pixels; rounded up to a multiple of 32 [64, 2048]
  crop_size: 256
  # Share of steps with fewer, larger crops, which show large objects [0, 1]
  large_share: 0.25
  # SGD with two steps down in rate, as printed, for AdamW with a cosine
  sgd: false
  # Peak rate of the detectors [0, 1]
  learning_rate: 0.002
  # Peak rate of the trunk; 0 freezes it [0, 1]
  trunk_learning_rate: 0.0007
  # Weight of the loss that holds the trunk to its published weights' maps [0, 1000]
  trunk_distillation: 2.0
  # Start from the backbone's published weights (one download)
  pretrained: true
  # Share of crops that get pasted shapes as unknown objects [0, 1]
  cutout_share: 0.3
  # Share of crops that get burnt-in text, as background [0, 1]
  caption_share: 0.1
  # Share of the schedule after which PLS labels unknowns [0, 1]
  pls_start: 0.4
  # PLS: most overlap with a labelled box (alpha IoU) [0, 1]
  pls_iou: 0.1
  # PLS: least objectness (alpha obj) [0, 1]
  pls_objectness: 0.6
  # PLS: least fused confidence (alpha fuse) [0, 1]
  pls_fused: 0.7
  # PLS: DEUS's dynamic count, in place of the last two thresholds
  pls_dynamic: false
  # Weight of DEM's similarity losses [0, 100]
  dem_similarity: 0.2
  # Weight of DEM's energy loss [0, 100]
  dem_energy: 0.2
  # Weight of DEM's known-or-unknown loss [0, 100]
  dem_binary: 0.2
  # Herded exemplars stored for each class [1, 1000]
  exemplars_per_class: 32
  # Steps between checkpoints [1, 10000000]
  checkpoint_steps: 100
  # Seed of the weights and the crops [0, 2147483647]
  seed: 0
