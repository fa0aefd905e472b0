"""A mock camera whose faults occur at fixed frame indices."""

import contextlib
import itertools
import time

from tests.support.mock_camera import MockCamera, Transmitter


class ScriptedCamera(MockCamera):
    """Sends `clip` from `first_index`, and discards the encoded data of the frames in `lost_indices`.

    From `switch_index` on, it sends `second_clip`; later connections get only that clip.
    """

    def __init__(
        self, clip, protocol="tcp", *, first_index=0, lost_indices=(), second_clip=None, switch_index=None
    ):
        super().__init__(clip, protocol)
        self._first_index, self._lost_indices = first_index, lost_indices
        self._second_clip, self._switch_index = second_clip, switch_index

    def _send_frames(self, write):
        def write_unless_lost(data):
            if index not in self._lost_indices:
                write(data)

        with contextlib.ExitStack() as stack:
            transmitter = stack.enter_context(contextlib.closing(Transmitter(self.clip, write_unless_lost)))
            start_time = time.monotonic() - float(self._first_index * transmitter.period)
            for index in itertools.count(self._first_index):
                if self._stopped.wait(start_time + float(index * transmitter.period) - time.monotonic()):
                    return
                if index == self._switch_index:
                    self.clip, self._switch_index = self._second_clip, None
                    transmitter = stack.enter_context(contextlib.closing(Transmitter(self.clip, write)))
                transmitter.send(index)
