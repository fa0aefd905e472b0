import json
import signal
import threading
from datetime import datetime

from tests.support.cli import TIMEOUT_SECONDS, start_streamseg, write_three_shots
from tests.support.servers import HOST, MediaServer, find_free_port
from tests.support.waiting import wait_until


def start_line_reader(pipe, parse):
    """Start a thread that appends each parsed line of `pipe` to a list. Return the list and the thread."""
    lines = []

    def read_lines():
        for line in pipe:
            lines.append(parse(line))

    thread = threading.Thread(target=read_lines, daemon=True)
    thread.start()
    return lines, thread


def test_sighup_changes_only_the_streams_that_differ(tmp_path):
    config = tmp_path / "c.toml"
    service_toml = f'publish = "tcp://{HOST}:{find_free_port()}"\nhttp = "{HOST}:{find_free_port()}"\n'

    def write_config(state="state", **streams):
        tables = (
            f'[streams.{name}]\nsource = "{url}"\n{extra_toml}\n' for name, extra_toml in streams.items()
        )
        config.write_text(f'{service_toml}state = "{state}"\n{"".join(tables)}')

    def list_stream_events(name):
        return [e["type"] for e in events if e["stream"] == name and e["type"].startswith("stream.")]

    def wait_for_service(condition):
        try:
            wait_until(condition, TIMEOUT_SECONDS, process)
        except AssertionError as error:
            error.add_note(str(log))
            raise

    with MediaServer() as server:
        url = server.publish("cam", write_three_shots(tmp_path / "clip.mp4"))
        write_config(kept="", changed="", removed="")
        with start_streamseg("run", "--json", "--config", config) as process:
            (events, reader), (log, _) = (
                start_line_reader(process.stdout, json.loads),
                start_line_reader(process.stderr, str),
            )
            try:
                wait_for_service(lambda: all(map(list_stream_events, ("kept", "changed", "removed"))))

                write_config(kept="windw = 5")
                process.send_signal(signal.SIGHUP)
                wait_for_service(lambda: any("did you mean window?" in line for line in log))
                assert list_stream_events("changed") == list_stream_events("removed") == ["stream.up"]

                write_config(state="elsewhere", kept="", changed="window = 5", added="")
                process.send_signal(signal.SIGHUP)
                wait_for_service(
                    lambda: (
                        list_stream_events("added") and list_stream_events("changed").count("stream.up") == 2
                    )
                )
                wait_for_service(lambda: list_stream_events("removed") == ["stream.up", "stream.end"])
                assert list_stream_events("kept") == ["stream.up"]

                process.terminate()
                assert process.wait(TIMEOUT_SECONDS) == 0
                reader.join()
            finally:
                process.kill()  # a pipe cannot be closed while a thread waits on it
    assert sum("did you mean" in line for line in log) == 1
    assert sum("the change to state needs a restart" in line for line in log) == 1
    assert not (tmp_path / "elsewhere").exists()
    assert all(datetime.fromisoformat(line.split()[0]).tzinfo for line in log)
    for name in ("kept", "changed"):
        event_ids = [(e["epoch"], e["seq"]) for e in events if e["stream"] == name]
        assert len(set(event_ids)) == len(event_ids)
