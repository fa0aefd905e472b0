"""The parameters of `resegment`."""

from dataclasses import dataclass

from streamseg.algorithms.validation import require_count, require_number
from streamseg.errors import InputError


@dataclass(frozen=True, kw_only=True)
class CdmsParameters:
    """The settings of `resegment`. A weight of 0 disables its term."""

    layers: tuple[int, ...] = (32, 16, 8)
    """The width of each NMF layer."""
    consistency: float = 1.0
    """The paper's alpha: how similar the source's and the target's dictionaries must be."""
    diversity: float = 0.1
    """The paper's beta: how independent (by HSIC) the layers' codes must be."""
    temporal: float = 0.05
    """The paper's gamma: how similar the codes of neighbours in time must be."""
    sparse_error: float = 1.0
    """The weight of the l2,1 error. At 0 there is no error term: codes must fit exactly."""
    neighbours: int = 1
    """The paper's tau: the maximum distance between neighbours, in pooled rows."""
    source_rows: int = 24
    """The maximum number of frames sampled from the source."""
    own_rows: int = 40
    """The maximum number of target frames added to the source."""
    pretraining: int = 20
    """Iterations of plain NMF for each layer."""
    iterations: int = 8
    """The maximum number of ADMM iterations."""
    model_share: float = 0.3
    """The weight of the CDMS affinity, against the input features' affinity. The paper uses 1."""
    rest: float = 1.0
    """The weight of the features that favour boundaries at rest poses."""
    penalty: float = 1.0
    """The cost of a boundary when no count is given. Higher gives fewer segments."""

    def __post_init__(self) -> None:
        for name in ("consistency", "diversity", "temporal", "sparse_error", "rest", "penalty"):
            require_number(getattr(self, name), name, maximum=1e6)
        require_number(self.model_share, "model_share", maximum=1)
        for name in ("neighbours", "own_rows", "pretraining"):
            require_count(getattr(self, name), name, minimum=0)
        for name in ("source_rows", "iterations"):
            require_count(getattr(self, name), name, minimum=1)
        if not isinstance(self.layers, tuple | list) or not self.layers:
            raise InputError(f"layers must be a tuple of one or more widths, not {self.layers!r}")
        for width in self.layers:
            require_count(width, "a layer's width")
