import os

from paceline.system.workspace import open_workspace
from paceline.worker.platforms.files import locked


def test_the_cache_drops_only_entries_that_are_both_old_and_surplus(tmp_path, isolated):
    with open_workspace() as workspace:
        for number in range(20):
            with workspace.entry("wheels", f"recent{number}"):
                pass
        with workspace.entry("wheels", "stale") as stale:
            os.utime(stale, (0, 0))
        with workspace.entry("wheels", "recent0"):
            kept = {path.name for path in stale.parent.iterdir() if path.is_dir()}
    assert kept == {f"recent{number}" for number in range(20)}


def test_a_workspace_can_use_an_entry_that_the_one_around_it_holds(isolated):
    with open_workspace() as outer:
        held = outer.hold_entry("workshops", "key")
        with open_workspace() as inner:
            assert inner.hold_entry("workshops", "key") == held
        with locked(f"{held}.lock", wait=False) as is_free:
            assert not is_free


def test_a_dead_runs_scratch_folder_goes_and_a_live_ones_stays(tmp_path, isolated):
    with open_workspace() as live:
        dead = live.scratch.with_name("run-dead")
        dead.mkdir()
        (dead / "owner.lock").touch()
        for folder in (dead, live.scratch):
            os.utime(folder / "owner.lock", (0, 0))
        with open_workspace():
            assert live.scratch.exists() and not dead.exists()
    assert not live.scratch.exists()
