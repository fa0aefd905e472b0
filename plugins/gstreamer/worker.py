"""The process that analyses an element's frames. It ends when the element closes its standard input."""

import gc
import mmap
import os
import sys
import tomllib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from fractions import Fraction
from functools import partial
from typing import Any, BinaryIO

import msgspec
lazy import av
lazy import numpy as np

import streamseg

from .protocol import FrameMessage
lazy from .frames import FrameUnpacker

_decode_message = msgspec.json.Decoder(FrameMessage | None).decode


class Worker:
    def __init__(self, options: dict[str, Any], responses: BinaryIO, stack: ExitStack) -> None:
        self._responses = responses
        settings = _parse_settings(options["settings"] or "")
        settings |= {name: options[name] for name in ("profile", "codebook") if options[name] is not None}
        codebook = streamseg.Settings().updated(**settings).codebook
        settings["codebook"] = None if codebook is None else streamseg.read_codebook(codebook)
        name = "stream" if options["stream"] is None else options["stream"]
        self._create_segmenter = partial(streamseg.Segmenter, name, allows_pauses=True, **settings)
        _warm_up(self._create_segmenter())
        publisher_options = {
            name: options[name] for name in ("replay", "key", "allow", "insecure") if options[name]
        }
        self._publisher = None
        if options["publish"] is not None:
            self._publisher = stack.enter_context(
                streamseg.Publisher(options["publish"], **publisher_options)
            )
        elif publisher_options:
            raise streamseg.UsageError(f"the property {next(iter(publisher_options))} needs publish")
        self._executor = stack.enter_context(ThreadPoolExecutor(1))
        self._segmenter: streamseg.Segmenter | None = None
        self._time_offset: float | None = None  # event time minus stream time

    def process_messages(self, messages: Iterable[bytes], memory: mmap.mmap, release_fd: int) -> None:
        _send_response(self._responses, "ready")
        for message in map(_decode_message, messages):
            if message is None:
                self._flush()
                _send_response(self._responses, "drained")
                continue
            if message.layout:
                self._unpacker = FrameUnpacker(memory, message.layout)
            frame = self._unpacker.unpack_frame(message.slot)
            os.write(release_fd, bytes([message.slot]))
            if message.is_after_seek:
                self._flush()
            segmenter = self._segmenter or self._start_segmenter(message)
            time = None
            if message.seconds is not None:
                if self._time_offset is None:
                    self._time_offset = segmenter.end.time - message.seconds
                time = message.seconds + self._time_offset
            self._emit_events(segmenter.push(frame, time, index=message.frame_index))
        self._flush()

    def _start_segmenter(self, message: FrameMessage) -> streamseg.Segmenter:
        self._segmenter = self._create_segmenter(executor=self._executor, wait=not message.is_live)
        if message.layout and all(message.layout.frame_rate):
            self._segmenter.count_timecode(Fraction(*message.layout.frame_rate))
        return self._segmenter

    def _flush(self) -> None:
        if self._segmenter:
            self._emit_events(self._segmenter.flush())
        self._time_offset = None

    def _emit_events(self, events: list[streamseg.Event]) -> None:
        for event in self._publisher.write(events) if self._publisher else events:
            _send_response(
                self._responses, "event", (msgspec.json.encode(event).decode(), self._time_offset or 0.0)
            )


def _parse_settings(text: str) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(f"settings = {{{text}}}")["settings"])
    except tomllib.TOMLDecodeError:
        raise streamseg.UsageError(f"settings must look like window=30, min_shot=1, not {text!r}") from None


def _warm_up(segmenter: streamseg.Segmenter) -> None:
    """Load the kernels, or compile them, before a live source starts."""
    rng = np.random.default_rng(0)
    for _ in range(3):
        frame = av.VideoFrame.from_ndarray(rng.integers(16, 235, (18, 16), np.uint8), "yuv420p")
        for _ in range(12):
            segmenter.push(frame)
    segmenter.flush()


def _send_response(responses: BinaryIO, kind: str, value: object = None) -> None:
    responses.write(msgspec.json.encode((kind, value)) + b"\n")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin
    gc.set_threshold(50_000)
    memory_fd, release_fd = map(int, sys.argv[1:])
    messages = sys.stdin.buffer
    # A broken pipe means that the pipeline's process has exited, so the error cannot be reported.
    with suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb", buffering=0) as responses:
        os.dup2(2, 1)  # library output must not be parsed as a response
        try:
            with ExitStack() as stack:
                worker = Worker(msgspec.json.decode(messages.readline()), responses, stack)
                gc.freeze()  # or each full collection would traverse all of numba's objects
                worker.process_messages(messages, mmap.mmap(memory_fd, 0), release_fd)
        except streamseg.StreamsegError as error:
            _send_response(responses, "error", str(error))


if __name__ == "__main__":
    main()
