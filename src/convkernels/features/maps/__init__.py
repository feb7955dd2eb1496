"""The linear-time engine: a network as explicit features, whose products approximate its kernel.

Every layer but an activation is linear in the features, and so is exact. An activation's kernel is
projected on landmark patches (Nyström's method, layer by layer: Mairal 2016, arXiv 1605.06265).
"""

from .feature_map import FeatureMap, NetworkFeatures, batch_size, plan_map
from .learning import learn, learning_flops, placeholder, working_bytes

__all__ = [
    "FeatureMap",
    "NetworkFeatures",
    "batch_size",
    "learn",
    "learning_flops",
    "placeholder",
    "plan_map",
    "working_bytes",
]
