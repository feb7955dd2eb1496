"""Features: one graph of stages, which are plain data, and the renderers that run it.

    pictures ─► Pixels ─► Landmarks ─► Filter ─► Moments     a `Grid`, another, and then a `Block`
             │                           ├► Extremes
             │                           └► Centred ─► Landmarks ─► Filter ─► Moments
             └► Backbone ─► Means
             └► NetworkFeatures

No label shapes a feature. A model file can hold the stages of every module that is imported here.
"""

from . import centred as centred
from . import compression as compression
from . import descriptions as descriptions
from . import extremes as extremes
from . import landmarks as landmarks
from . import maps as maps
from . import moments as moments
from . import pretrained as pretrained
from .pictures import Pictures
from .stage import Block, Grid, Stage

__all__ = ["Block", "Grid", "Pictures", "Stage"]
