# For `train --start-from`: a second full schedule, on other crops than the first.

train:
  steps: 6400
  large_share: 0
  pls_start: 0
  seed: 2
