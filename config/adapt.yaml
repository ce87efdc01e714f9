# For `train --start-from`: a short schedule that adapts the detectors and leaves the trunk as it is.

train:
  steps: 400
  large_share: 0
  learning_rate: 0.0003
  trunk_learning_rate: 0
  pls_start: 0
  seed: 1
