"""A GStreamer application, for the distribution's Python: gstreamer_app.py FUNCTION ARGUMENTS."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import gi

gi.require_versions({"Gst": "1.0", "GstVideo": "1.0"})

from gi.repository import Gst, GstVideo  # noqa: E402

TIMEOUT_NANOSECONDS = 60 * Gst.SECOND


def start_pipeline(description, state=Gst.State.PLAYING):
    pipeline = Gst.parse_launch(description)
    pipeline.set_state(state)
    return pipeline


def wait_for_eos(pipeline, *, stop=True):
    """Collect the bus messages until EOS or an error."""
    result = {"events": [], "error": None}
    message_types = Gst.MessageType.ELEMENT | Gst.MessageType.EOS | Gst.MessageType.ERROR
    while (
        message := pipeline.get_bus().timed_pop_filtered(TIMEOUT_NANOSECONDS, message_types)
    ).type != Gst.MessageType.EOS:
        if message.type == Gst.MessageType.ERROR:
            result["error"] = message.parse_error()[0].message
            break
        if (fields := message.get_structure()).has_name("streamseg"):
            result["events"].append(json.loads(fields["json"]) | {"stream-time": fields["stream-time"]})
    result["skipped"] = pipeline.get_by_name("s").get_property("skipped")
    if stop:
        pipeline.set_state(Gst.State.NULL)
    return result


def list_worker_pids():
    """Every child of this process is a worker."""
    children_files = Path("/proc/self/task").glob("*/children")
    return [int(pid) for path in children_files for pid in path.read_text().split()]


def push_formats(clip, *all_caps):
    """The clip once in each of these caps, through one element."""
    pipeline = start_pipeline("appsrc name=in format=time block=true ! streamseg name=s ! fakesink")
    source, frame = pipeline.get_by_name("in"), 0
    for caps in all_caps:
        for sample in decode_samples(clip, caps):
            buffer = sample.get_buffer().copy()
            buffer.pts, frame = frame * Gst.SECOND // 25, frame + 1
            source.set_property("caps", sample.get_caps())
            source.emit("push-buffer", buffer)
    source.emit("end-of-stream")
    return wait_for_eos(pipeline)


def decode_samples(clip, caps):
    pipeline = start_pipeline(
        f"filesrc location={clip} ! qtdemux ! avdec_h264 ! videoscale ! videoconvert dither=none "
        f"! video/x-raw,{caps} ! appsink name=out sync=false max-buffers=4"
    )
    while sample := pipeline.get_by_name("out").emit("pull-sample"):
        yield sample
    pipeline.set_state(Gst.State.NULL)


def push_padded_frames(clip, padding):
    """Grey frames, with noise before them and after each row, which only their GstVideoMeta declares."""
    pipeline = start_pipeline("appsrc name=in format=time ! streamseg name=s ! fakesink")
    source, padding = pipeline.get_by_name("in"), int(padding)
    for sample in decode_samples(clip, "format=GRAY8"):
        pixels = sample.get_buffer().extract_dup(0, 320 * 180)
        rows = (pixels[offset : offset + 320] + os.urandom(padding) for offset in range(0, len(pixels), 320))
        buffer = Gst.Buffer.new_wrapped(os.urandom(100 * padding) + b"".join(rows))
        buffer.pts = sample.get_buffer().pts
        offsets, strides = [100 * padding, 0, 0, 0], [320 + padding, 0, 0, 0]
        GstVideo.buffer_add_video_meta_full(
            buffer, 0, GstVideo.VideoFormat.GRAY8, 320, 180, 1, offsets, strides
        )
        source.set_property("caps", sample.get_caps())
        source.emit("push-buffer", buffer)
    source.emit("end-of-stream")
    return wait_for_eos(pipeline)


def seek_and_restart(clip):
    """Play it all, play it again from 2 s, and then stop and restart."""
    pipeline = start_pipeline(
        f"filesrc location={clip} ! qtdemux name=in ! avdec_h264 name=h264 ! streamseg name=s ! fakesink"
    )
    first_pass = wait_for_eos(pipeline, stop=False)
    pipeline.seek_simple(Gst.Format.TIME, Gst.SeekFlags.FLUSH | Gst.SeekFlags.ACCURATE, 2 * Gst.SECOND)
    tail = wait_for_eos(pipeline)
    # The link that parse_launch made to the demuxer was removed with its pad.
    pipeline.get_by_name("in").connect(
        "pad-added", lambda demuxer, _: demuxer.link(pipeline.get_by_name("h264"))
    )
    pipeline.set_state(Gst.State.PLAYING)
    return [first_pass, tail, wait_for_eos(pipeline), list_worker_pids()]


def pause_worker(is_live):
    """Suspend the worker for 1 s, and count the frames that pass in that time."""
    pipeline = start_pipeline(
        f"videotestsrc is-live={is_live} num-buffers=200 ! video/x-raw,framerate=100/1 "
        "! streamseg name=s ! fakesink name=out signal-handoffs=true",
        Gst.State.PAUSED,
    )
    passed = []
    pipeline.get_by_name("out").connect("handoff", lambda *_: passed.append(None))
    [worker] = list_worker_pids()
    os.kill(worker, signal.SIGSTOP)
    pipeline.set_state(Gst.State.PLAYING)
    time.sleep(1)
    paused_frame_count = len(passed)
    os.kill(worker, signal.SIGCONT)
    return wait_for_eos(pipeline) | {"passed_while_paused": paused_frame_count, "passed": len(passed)}


def kill_worker():
    pipeline = start_pipeline("videotestsrc ! streamseg name=s ! fakesink")
    [worker] = list_worker_pids()
    os.kill(worker, signal.SIGKILL)
    return wait_for_eos(pipeline)


Gst.init(None)
print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
