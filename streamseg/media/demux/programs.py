"""Selecting one program of a transport stream. The streams of the others are marked as discarded."""

from collections.abc import Iterable

from av.container import InputContainer
from av.container.input import Program
from av.stream import Discard, Stream

from streamseg.core.events import ProgramInfo
from streamseg.errors import SourceError


def list_programs(container: InputContainer) -> dict[int, Program]:
    """The programs that have video, by ascending number. Empty for other formats."""
    if container.format.name != "mpegts":  # FFmpeg also presents HLS variants as programs
        return {}
    programs = {program.program_num: program for program in container.programs}
    return {
        number: programs[number]
        for number in sorted(programs)
        if any(stream.type == "video" for stream in programs[number].streams)
    }


def select_program(container: InputContainer, number: int | None) -> None:
    """Select the program `number`; for None, the first whose video was recognised."""
    programs = list_programs(container)
    if number is None:
        if len(programs) < 2:
            return
        # FFmpeg's preferred stream depends on the packets that it probed, so it varies between connections.
        sized_indices = {s.index for s in container.streams.video if s.codec_context and s.cctx.width}
        number = min(
            programs, key=lambda key: sized_indices.isdisjoint(s.index for s in programs[key].streams)
        )
    elif not programs:
        raise SourceError(f"has no program {number}: it is not a transport stream with video programs")
    elif number not in programs:
        numbers = ", ".join(map(str, programs))
        raise SourceError(f"has no program {number} with video; its programs are {numbers}")
    selected_indices = {stream.index for stream in programs[number].streams}
    for stream in container.streams:
        if stream.index not in selected_indices:
            stream.discard = Discard.all
    for program in container.programs:
        if program.program_num != number:
            program.discard = Discard.all


def describe_multiplex(container: InputContainer) -> tuple[int | None, list[ProgramInfo] | None]:
    """The selected program's number, and all programs. Both are None unless there are several."""
    programs = list_programs(container)
    if len(programs) < 2:
        return None, None
    selected = next(number for number, program in programs.items() if program.discard != Discard.all)
    return selected, [ProgramInfo(number, _read_service_name(programs[number])) for number in programs]


def _read_service_name(program: Program) -> str | None:
    """JSON cannot hold the surrogates that stand for undecodable bytes."""
    return program.metadata.get("service_name", "").encode(errors="replace").decode() or None


def filter_selected[StreamType: Stream](streams: Iterable[StreamType]) -> list[StreamType]:
    """The streams of the selected program."""
    return [stream for stream in streams if stream.discard != Discard.all]
