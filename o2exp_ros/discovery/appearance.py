"""The space in which samples are compared: the trunk's features, seen against this dive's seabed."""

from o2exp_ros.geometry.feature_space import Space
from o2exp_ros.structures.samples import Role, Samples


def dive_space(samples: Samples, toward_objects: float = 0.0) -> Space:
    """The origin is the seabed's mean, or lies this share of the way from there to the objects' mean.

    Moving it shows finer differences, but makes them depend on which animals are common.
    """
    samples = samples[samples.roles != Role.REFERENCE]
    is_seabed = samples.roles == Role.SEABED
    objects = samples.embeddings[~is_seabed].mean(0)
    seabed = samples.embeddings[is_seabed].mean(0) if is_seabed.any() else 0 * objects
    return Space.around(seabed + toward_objects * (objects - seabed), samples.embeddings)
