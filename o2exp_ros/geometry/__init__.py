"""The camera, the vehicle, projection and the space of features."""
