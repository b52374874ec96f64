import io
import re
import socket

from rich.console import Console

from tdstream_service.cli.demo import _free
from tdstream_service.cli.demo_view import Frame, show


def test_a_short_demo_learns_in_plain_lines_and_leaves_nothing_behind(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = cli("demo", "--seconds", 3, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Dashboard: http://127.0.0.1:" in done.stdout
    assert "\x1b" not in done.stdout
    first, *_, last = re.findall(r"td0 (\S+) .* mc (\S+)", done.stdout)
    assert float(first[0]) > 10
    assert first[1] == "waiting"
    assert max(map(float, last)) < 3
    assert not list(tmp_path.iterdir())


def test_a_port_that_is_taken_gives_way_to_any_free_one():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert _free(port) == 0
    assert _free(port) == port


def test_a_terminal_shows_td_with_a_value_while_monte_carlo_waits():
    console = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, width=80)
    show(console, iter([Frame(1, 0, 4, {"[0,1]": -14.0}, {"[0,1]": {"td0": -1.0, "mc": None}})]))
    text = re.sub(r"\x1b\[[\d;?]*\w", "", console.file.getvalue())
    assert re.search(r"end +-1\.0 .* end +· .* end +-14\.0", text)
    assert re.search(r"Monte Carlo +– +waiting for an episode to end", text)
