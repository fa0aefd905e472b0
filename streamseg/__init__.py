"""Shots, tags and activities from live or recorded video, as events.

Names load on first use, so that a subscriber or `--help` never pays for numba, SciPy or PyAV.
"""

lazy from streamseg.algorithms.cdms import resegment
lazy from streamseg.algorithms.dtw import dtw
lazy from streamseg.algorithms.kmeans import HarmonicKMeans
lazy from streamseg.analysis.segmenter import Segmenter
lazy from streamseg.analysis.tagging.builtin_descriptor import BuiltinDescriptor
lazy from streamseg.core.detector import ConditionChange, Detector, DetectorFrame
lazy from streamseg.core.events import Event, FramePosition, Gap
lazy from streamseg.core.http import create_http_client
lazy from streamseg.core.plugins import Descriptor, Sink, SinkContext
lazy from streamseg.core.settings import Settings
lazy from streamseg.core.state import StreamState
lazy from streamseg.core.text_model import Classification, TextModel
lazy from streamseg.errors import InputError, SourceError, StreamsegError, UsageError
lazy from streamseg.storage.tags.codebook import read_codebook
lazy from streamseg.transport.publisher import Publisher
lazy from streamseg.transport.subscription import Subscription, subscribe
lazy from streamseg.workflows.analyze import analyze
lazy from streamseg.workflows.shots import Shot, shots

__all__ = [
    "BuiltinDescriptor",
    "Classification",
    "ConditionChange",
    "Descriptor",
    "Detector",
    "DetectorFrame",
    "Event",
    "FramePosition",
    "Gap",
    "HarmonicKMeans",
    "InputError",
    "Publisher",
    "Segmenter",
    "Settings",
    "Shot",
    "Sink",
    "SinkContext",
    "SourceError",
    "StreamState",
    "StreamsegError",
    "Subscription",
    "TextModel",
    "UsageError",
    "analyze",
    "create_http_client",
    "dtw",
    "read_codebook",
    "resegment",
    "shots",
    "subscribe",
]
