"""Creates the detectors that a stream's settings name."""

from streamseg.core.detector import Detector
from streamseg.core.plugins import load_plugin
from streamseg.core.settings import AnalysisSettings
from streamseg.errors import UsageError

_MAX_WIDTH = 1920
_MAX_HEIGHT = 1080


def create_detectors(settings: AnalysisSettings) -> list[Detector]:
    return [_create_plugin(name, settings) for name in dict.fromkeys(settings.detectors)]


def _create_plugin(name: str, settings: AnalysisSettings) -> Detector:
    detector = load_plugin("detectors", name)(settings)
    if not isinstance(detector, Detector):
        raise UsageError(f"the plugin {name!r} does not implement the Detector protocol")
    width, height = detector.size
    if not (0 < width <= _MAX_WIDTH and 0 < height <= _MAX_HEIGHT) or width % 2 or height % 2:
        raise UsageError(
            f"the detector {name!r} has size {detector.size}; "
            f"expected an even width and height of at most {_MAX_WIDTH} x {_MAX_HEIGHT}"
        )
    return detector
