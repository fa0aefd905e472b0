"""CDMS: multi-level transfer subspace learning for temporal segmentation, in linear time.

Frames are rows throughout, so every matrix here is the transpose of the paper's.
"""

# Lazy, because that module imports this package.
from streamseg.algorithms.cdms.parameters import CdmsParameters
lazy from streamseg.algorithms.cdms.published import PUBLISHED_PARAMETERS
lazy from streamseg.algorithms.resegmentation import resegment

__all__ = ["PUBLISHED_PARAMETERS", "CdmsParameters", "resegment"]
