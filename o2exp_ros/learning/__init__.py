"""The update, teaching, pseudo-labels and the incremental learner."""
