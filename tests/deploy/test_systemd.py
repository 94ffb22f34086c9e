import signal
import socket
import sys
from pathlib import Path

import pytest

from tests.daemons import Daemon
from tests.deploy.programs import attempt, run
from tests.support import ROOT
from trtmon.daemon.notify import notify, watchdog_interval

UNITS = ROOT / "systemd"


def verify(folder, misspell=("", "")):
    """`verify` wants each command to exist."""
    here = str(Path(sys.executable).with_name("trtmon"))
    (folder / "app.service.d").mkdir()
    (folder / "app.service").write_text("[Service]\nExecStart=/bin/true\n")
    for name, copy in {
        "trtmon.service": "trtmon.service",
        "worker.conf": "app.service.d/trtmon.conf",
    }.items():
        (folder / copy).write_text(
            (UNITS / name).read_text().replace("/opt/trtmon/bin/trtmon", here).replace(*misspell)
        )
    units = folder / "trtmon.service", folder / "app.service"
    return attempt("systemd-analyze", "verify", "--recursive-errors=no", *units)


def test_the_unit_and_the_drop_in_verify_cleanly(tmp_path):
    done = verify(tmp_path)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize("key", ["WatchdogSec", "SupplementaryGroups"])
def test_verify_does_notice_a_misspelt_key_in_either(tmp_path, key):
    assert f"Un{key}" in verify(tmp_path, (key, f"Un{key}")).stderr


def test_the_units_exposure_is_at_most_2():
    assert "exposure" in run(
        "systemd-analyze", "security", "--offline=true", "--threshold=20", UNITS / "trtmon.service"
    )


@pytest.fixture(params=["", "@"], ids=["path", "abstract"])
def manager(request, channel):
    """systemd's end of the notify socket, and the variable's value."""
    address = f"{request.param}{channel.parent}/notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as end:
        end.bind(address.replace("@", "\0"))
        end.settimeout(60)
        yield end, address


def test_the_daemon_says_ready_feeds_the_watchdog_between_slow_samples_and_says_stopping(channel, manager):
    end, address = manager
    with Daemon(channel, interval="1h", env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"}) as daemon:
        assert [end.recv(64) for _ in range(4)] == [b"READY=1", *[b"WATCHDOG=1"] * 3]
        daemon.process.send_signal(signal.SIGTERM)
        assert set(iter(lambda: end.recv(64), b"STOPPING=1")) <= {b"WATCHDOG=1"}
        assert daemon.process.wait(30) == 0


def test_a_daemon_that_cannot_start_never_says_ready(channel, manager):
    end, address = manager
    with Daemon(channel) as first:
        second = attempt(*first.command, env={"NOTIFY_SOCKET": address})
    assert second.returncode == 1
    end.setblocking(False)
    with pytest.raises(BlockingIOError):
        end.recv(64)


def test_a_manager_that_stops_reading_does_not_block_the_daemon(manager, monkeypatch):
    end, address = manager
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    for _ in range(2000):
        notify("WATCHDOG=1")
    assert end.recv(64) == b"WATCHDOG=1"


@pytest.mark.parametrize(
    ("limit", "pid", "interval"),
    [("30000000", None, 15.0), ("30000000", "0", None), ("0", None, None), ("x", None, None)],
)
def test_the_watchdog_is_fed_at_half_its_limit_and_only_if_it_watches_this_process(
    monkeypatch, limit, pid, interval
):
    monkeypatch.setenv("WATCHDOG_USEC", limit)
    monkeypatch.delenv("WATCHDOG_PID", raising=False)
    if pid:
        monkeypatch.setenv("WATCHDOG_PID", pid)
    assert watchdog_interval() == interval
