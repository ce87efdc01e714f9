# The recipe as the O²Exp paper prints it. It needs a GPU; docs/results.md lists what still differs.
# Give it to `train`, and again to the commands that use that model.

model:
  backbone: resnet50.a1_in1k
  separate_detectors: true
  input_size: 1333
  neck_width: 256
  head_width: 1024
  eus: false

train:
  sgd: true  # momentum 0.9, weight decay 0.0001
  batch_size: 8
  learning_rate: 0.04  # 0.005 x the batch size
  trunk_learning_rate: 0.04
  steps: 1773  # 14 epochs of 1,013 images: set it to 14 x yours / 8
  image_scale: 1
  crop_size: 800
  large_share: 0
  trunk_distillation: 0
  cutout_share: 0
  caption_share: 0
  pls_dynamic: false
  exemplars_per_class: 10

detect:
  centerness: 0.5

look:
  most_tracks: 0

cluster:
  neighbours: 20
  least_density: 0.7
  stop_ratio: 0
  same_class: 0.95  # the paper merges no clusters, but a class is still to be learned only once

learn:
  period: 300
  rpn_gradient: 0
  head_gradient: 0.01
  distillation: 1
  ekd: 0
  exemplars_per_class: 10
