# For `train --start-from`: a short schedule that adapts the detectors and leaves the trunk as it is.

train:
  steps: 1500
  learning_rate: 0.0005
  trunk_learning_rate: 0
  pls_start: 0
  seed: 1
