"""Progress bars on standard error."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text
lazy from rich.progress import Progress

from streamseg.core.stats import StreamStats
from streamseg.core.timecode import format_clock_time

_MAX_BAR_COUNT = 12


def start_progress_display(list_stats: Callable[[], Sequence[StreamStats]]) -> Live | None:
    """Return a running display, which the caller stops, or None if standard error is not interactive."""
    console = Console(stderr=True)
    if not console.is_interactive:
        return None
    display = Live(
        console=console,
        get_renderable=lambda: _render_bars(list_stats()),
        transient=True,
        redirect_stdout=False,
    )
    display.start()
    return display


@contextmanager
def show_file_progress() -> Iterator[Callable[[int, int, float], None]]:
    """Yield a function of the finished file count, the total count and the finished fraction of the work."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_interactive
    ) as progress:
        task = progress.add_task("finding videos", total=None)
        yield lambda finished_count, file_count, fraction: progress.update(
            task, description=f"{finished_count} of {file_count} files", total=1, completed=fraction
        )


def _render_bars(stream_stats: Sequence[StreamStats]) -> Table:
    running = [stats for stats in stream_stats if not stats.finished and (stats.live or stats.up)]
    grid = Table.grid(padding=(0, 2))
    for stats in running[:_MAX_BAR_COUNT]:
        progress = format_clock_time(stats.position)[:-4]
        if stats.duration:
            progress += f" of {format_clock_time(stats.duration)[:-4]}"
        bar = ProgressBar(stats.duration or None, stats.position, width=30)
        grid.add_row(Text(stats.name), bar if stats.up else Text("no frames", "red"), Text(progress))
    if len(stream_stats) > 1 or not running:
        finished_count = sum(stats.finished for stats in stream_stats)
        summary = f"{len(running)} running, {finished_count} of {len(stream_stats)} done"
        grid.add_row("", Text(summary if running or finished_count else "starting", "dim"))
    return grid
