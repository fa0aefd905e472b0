"""Parallel decoding of a recording: each thread decodes a sequence of GOPs that references no other."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue
from typing import NamedTuple

from av.video.codeccontext import VideoCodecContext

from streamseg.media.decode.decoder import Decoder
from streamseg.media.decode.output import DecoderOutput
from streamseg.media.demux.packets import VideoPacket


class DecodeResult(NamedTuple):
    """The outputs of one batch. A task's last result also has its unreported skipped frames and errors."""

    outputs: list[DecoderOutput]
    skipped: list[float | None]
    error_count: int


class _Batch(NamedTuple):
    packets: list[tuple[VideoPacket, bool]]
    is_last: bool
    result: Future[DecodeResult]


class GopTask:
    """One or more consecutive GOPs for one decoder, added in batches of packets."""

    def __init__(
        self, create_decoder: Callable[[VideoCodecContext], Decoder], *, checks_frame_count: bool
    ) -> None:
        """With `checks_frame_count`, a packet that produces no frame counts as a decoding error."""
        self._create_decoder, self.checks_frame_count = create_decoder, checks_frame_count
        self._batches: SimpleQueue[_Batch] = SimpleQueue()

    def add_batch(self, packets: list[tuple[VideoPacket, bool]], *, is_last: bool) -> Future[DecodeResult]:
        """`packets` has pairs of a packet and whether to skip it."""
        self._batches.put(batch := _Batch(packets, is_last, Future()))
        return batch.result

    def decode(self, get_context: Callable[[], VideoCodecContext], is_cancelled: Callable[[], bool]) -> None:
        decoder, missing_count, is_last = None, 0, False
        while not is_last:
            packets, is_last, result = self._batches.get()
            try:
                decoder, outputs = decoder or self._create_decoder(get_context()), []
                for packet, is_skipped in () if is_cancelled() else packets:
                    missing_count += not packet.is_discard
                    if is_skipped and not decoder.is_needed(packet):
                        decoder.skip(packet)
                    else:
                        outputs += decoder.feed(packet)
                outputs += decoder.drain() if is_last else ()
                skipped, error_count = decoder.take_unreported() if is_last else ([], 0)
                missing_count -= _count_frames(outputs) + len(skipped)
                if is_last and self.checks_frame_count and missing_count > 0:
                    skipped, error_count = skipped + [None] * missing_count, error_count + 1
                result.set_result(DecodeResult(outputs, skipped, error_count))
            except Exception as error:
                result.set_exception(error)


def _count_frames(outputs: list[DecoderOutput]) -> int:
    return sum(1 + len(output.skipped) for output in outputs)


class DecoderPool:
    """Daemon threads that run tasks in order of submission. Each reuses one codec context."""

    def __init__(
        self,
        thread_count: int,
        create_context: Callable[[], VideoCodecContext],
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._tasks: SimpleQueue[GopTask | None] = SimpleQueue()
        self._thread_count = thread_count
        for _ in range(thread_count):
            threading.Thread(
                target=self._run_worker, args=(create_context, is_cancelled), name="decode", daemon=True
            ).start()

    def submit(self, task: GopTask) -> GopTask:
        self._tasks.put(task)
        return task

    def close(self) -> None:
        """Stop the threads after the submitted tasks are finished."""
        for _ in range(self._thread_count):
            self._tasks.put(None)

    def _run_worker(
        self, create_context: Callable[[], VideoCodecContext], is_cancelled: Callable[[], bool]
    ) -> None:
        get_context = cache(create_context)
        while task := self._tasks.get():
            task.decode(get_context, is_cancelled)
