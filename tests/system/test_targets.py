import contextlib
import os

import pytest
from ssh_devices import Network, open_device

from paceline.model.devices import DeviceError, Target, parse_target
from paceline.model.errors import UsageError
from paceline.system.ssh import ssh_command
from paceline.system.workspace import open_workspace


@pytest.mark.parametrize(
    ("typed", "host", "user", "port"),
    [
        ("ssh://board", "board", None, None),
        ("ssh://ann@corp@pi-4.lab:2222/", "pi-4.lab", "ann@corp", 2222),
        ("ssh://[::1]:22", "::1", None, 22),
    ],
)
def test_an_address_is_taken_apart_and_its_host_follows_the_options(typed, host, user, port):
    target = parse_target(typed, None)
    assert target == Target(host, user, port, "python3")
    assert ssh_command(target, "line")[-3:] == ["--", host, "line"]


@pytest.mark.parametrize(
    "typed",
    [
        *("", "board", "http://board", "ssh://", "ssh://board:0", "ssh://board:70000"),
        *("ssh://-oProxyCommand=x", "ssh://-l@board", "ssh://a b", "ssh://$(x)", "ssh://a\nb"),
        *("ssh://board/folder", "ssh://ann:hunter2@board"),
    ],
)
def test_any_other_text_is_refused_and_not_repeated(typed):
    with pytest.raises(UsageError, match=r"takes ssh://\[USER@\]HOST") as caught:
        parse_target(typed, None)
    assert "hunter2" not in str(caught.value)


def test_files_arrive_as_they_are_and_equal_ones_travel_once(
    isolated, tmp_path_factory, monkeypatch
):
    weights, odd = os.urandom(2**20), os.fsdecode(b"it's \xff\n")
    with (
        open_device(tmp_path_factory.getbasetemp()) as device,
        contextlib.closing(Network(device.port)) as network,
        open_workspace() as workspace,
    ):
        monkeypatch.setenv("PACELINE_SSH", device.ssh)
        remote = workspace.map_to_device(parse_target(f"ssh://board:{network.port}", None), [])
        for role in ("base", "head"):
            here = workspace.scratch / role
            (here / "empty").mkdir(parents=True)
            (here / "weights").write_bytes(weights)
            (here / odd).touch(0o755)
            (here / "inner").symlink_to(here / "weights")
            (here / "outer").symlink_to(__file__)
            workspace.deliver(remote, here)
        there = remote.to_remote(here)
        assert 2**20 < network.carried < 1.3 * 2**20
        assert (there / "weights").read_bytes() == weights and (there / "empty").is_dir()
        assert os.access(there / odd, os.X_OK) and not os.access(there / "weights", os.X_OK)
        assert (there / "inner").readlink() == there / "weights"
        assert os.readlink(there / "outer") == __file__

        (here / "weights").write_text("new")
        (here / odd).unlink()
        workspace.deliver(remote, here, "changed")
        assert (there / "weights").read_text() == "new" and not (there / odd).exists()

        (there / "blocked").touch()
        (here / "blocked").mkdir()
        with pytest.raises(DeviceError, match=r"on board, .*blocked: File exists"):
            workspace.deliver(remote, here, "changed again")
