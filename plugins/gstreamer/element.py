"""The GStreamer element. GStreamer ignores Python exceptions, so each is posted as a bus error."""

import json
from typing import Any

import gi

gi.require_versions({"Gst": "1.0", "GstBase": "1.0", "GstVideo": "1.0"})

from gi.repository import GLib, GObject, Gst, GstBase, GstVideo  # noqa: E402

from .connection import WorkerConnection  # noqa: E402
from .protocol import MAX_WIDTH_PIXELS, SLOT_BYTES, FrameLayout, FrameMessage  # noqa: E402
from .rows import FORMATS, RowCopier  # noqa: E402

Gst.init_python()

_CAPS = Gst.Caps(f"video/x-raw, format={{{', '.join(FORMATS)}}}, width=[1, {MAX_WIDTH_PIXELS}]")
_STRING_PROPERTIES = {
    "stream": "The stream's name in the events (default: stream)",
    "profile": "broadcast for edited video (the default), or camera",
    "codebook": "A file of tags that `streamseg learn` wrote",
    "settings": "Other settings, as in a TOML inline table: window=30, sensitivity=0.6",
    "publish": "A ZeroMQ endpoint to publish on, such as tcp://127.0.0.1:5557",
    "replay": "The endpoint for replay (default: derived from publish)",
    "key": "The publisher's secret key file",
    "allow": "A file of the subscribers' public keys",
}
_PROPERTY_FLAGS = GObject.ParamFlags.READWRITE | Gst.PARAM_MUTABLE_READY
_MIN_SEEK_SECONDS = 0.5  # a new segment that moves the stream time by more is a seek


class Streamseg(GstBase.BaseTransform):  # type: ignore[misc]
    """Installed `streamseg_element.py` files import this class by name, and set `python`."""

    __gtype_name__ = "GstStreamseg"
    __gstmetadata__ = (
        "streamseg",
        "Filter/Analyzer/Video",
        "Posts shots, tags, conditions and activities on the bus, and passes the video through",
        "The streamseg project",
    )
    __gsttemplates__ = (
        Gst.PadTemplate.new("sink", Gst.PadDirection.SINK, Gst.PadPresence.ALWAYS, _CAPS),
        Gst.PadTemplate.new("src", Gst.PadDirection.SRC, Gst.PadPresence.ALWAYS, _CAPS),
    )
    __gproperties__ = {
        name: (str, name, description, None, _PROPERTY_FLAGS)
        for name, description in _STRING_PROPERTIES.items()
    } | {
        "insecure": (bool, "insecure", "Publish beyond loopback without keys", False, _PROPERTY_FLAGS),
        "skipped": (
            GObject.TYPE_UINT64, "skipped", "How many live frames passed through unanalysed",
            0, GLib.MAXUINT64, 0, GObject.ParamFlags.READABLE,
        ),
    }  # fmt: skip

    python: str
    """The Python that streamseg is installed in. The file that `install` writes sets it."""

    def __init__(self) -> None:
        super().__init__()
        self.set_passthrough(True)
        self._options: dict[str, Any] = dict.fromkeys(_STRING_PROPERTIES) | {"insecure": False}
        self._skipped_count = 0

    def do_get_property(self, spec: Any) -> Any:
        return self._skipped_count if spec.name == "skipped" else self._options[spec.name]

    def do_set_property(self, spec: Any, value: Any) -> None:
        self._options[spec.name] = value

    def do_start(self) -> bool:
        self._frame_index = self._skipped_count = 0
        self._is_live: bool | None = None
        self._stream_seconds: float | None = None
        self._layout: FrameLayout | None = None
        self._is_after_seek = self._is_new_segment = False
        try:
            self._connection = WorkerConnection(
                self.python, self._options, self._publish_event, self._report_error
            )
        except OSError as error:
            self._report_error(f"cannot start the worker ({error}): run `streamseg-gstreamer install` again")
            return False
        if self._connection.has_failed:
            self.do_stop()
            return False
        return True

    def do_stop(self) -> bool:
        if connection := self.__dict__.pop("_connection", None):
            connection.close()
        return True

    def do_set_caps(self, caps: Any, _: Any) -> bool:
        self._info = GstVideo.VideoInfo.new_from_caps(caps)
        self._row_copier: RowCopier | None = None
        return self._info is not None

    def do_sink_event(self, event: Any) -> bool:
        if event.type == Gst.EventType.FLUSH_STOP:
            self._is_after_seek = True
        elif event.type == Gst.EventType.SEGMENT:
            self._segment, self._is_new_segment = event.parse_segment().copy(), True
        elif event.type == Gst.EventType.EOS:
            self._connection.drain(self._is_flowing)
            self._is_after_seek = True
            if self._connection.has_failed:
                return False
        return bool(GstBase.BaseTransform.do_sink_event(self, event))

    def do_transform_ip(self, buffer: Any) -> Any:
        try:
            self._submit_buffer(buffer)
        except Exception as error:
            self._report_error(f"cannot read a frame: {error}")
            return Gst.FlowReturn.ERROR
        return Gst.FlowReturn.ERROR if self._connection.has_failed else Gst.FlowReturn.OK

    def _submit_buffer(self, buffer: Any) -> None:
        if self._is_live is None:
            query = Gst.Query.new_latency()
            self._is_live = bool(self.sinkpad.peer_query(query) and query.parse_latency()[0])
        frame_index, seconds = self._frame_index, self._update_stream_time(buffer)
        self._frame_index += 1
        slot = self._connection.acquire_slot(lambda: not self._is_live and self._is_flowing())
        if slot is None:
            self._skipped_count += self._is_live
            return
        row_copier = self._get_row_copier(buffer)
        with buffer.map(Gst.MapFlags.READ) as mapped:
            row_copier.copy_rows(mapped.data, self._connection.memory, slot * SLOT_BYTES)
        changed_layout = None if row_copier.layout is self._layout else row_copier.layout
        self._connection.submit_frame(
            FrameMessage(slot, frame_index, seconds, self._is_live, self._is_after_seek, changed_layout)
        )
        self._layout, self._is_after_seek = row_copier.layout, False

    def _update_stream_time(self, buffer: Any) -> float | None:
        """Return the buffer's stream time in seconds, and detect a non-flushing seek."""
        if self._segment.format != Gst.Format.TIME:
            return None
        nanoseconds = self._segment.to_stream_time(Gst.Format.TIME, buffer.pts)
        if nanoseconds == Gst.CLOCK_TIME_NONE:
            return None
        seconds: float = nanoseconds / Gst.SECOND
        if self._is_new_segment and self._stream_seconds is not None:
            self._is_after_seek |= not 0 < seconds - self._stream_seconds < _MIN_SEEK_SECONDS
        self._stream_seconds, self._is_new_segment = seconds, False
        return seconds

    def _get_row_copier(self, buffer: Any) -> RowCopier:
        planes = GstVideo.buffer_get_video_meta(buffer) or self._info
        offsets, strides = planes.offset, planes.stride
        if not self._row_copier or (self._row_copier.offsets, self._row_copier.strides) != (offsets, strides):
            self._row_copier = RowCopier(self._info, offsets, strides)
        return self._row_copier

    def _is_flowing(self) -> bool:
        return not self.sinkpad.flags & Gst.PadFlags.FLUSHING

    def _publish_event(self, body: str, offset: float) -> None:
        event, fields = json.loads(body), Gst.Structure.new_empty("streamseg")
        stream_time = max(0, round((event["time"] - offset) * Gst.SECOND))
        for name, value_type, value in (
            ("type", str, event["type"]),
            ("stream", str, event["stream"]),
            ("frame", GObject.TYPE_UINT64, event["frame"]),
            ("stream-time", GObject.TYPE_UINT64, stream_time),
            ("json", str, body),
        ):
            fields.set_value(name, GObject.Value(value_type, value))
        self.post_message(Gst.Message.new_element(self, fields))

    def _report_error(self, cause: str) -> None:
        error = GLib.Error.new_literal(Gst.LibraryError.quark(), cause, Gst.LibraryError.FAILED)
        self.post_message(Gst.Message.new_error(self, error, cause))
