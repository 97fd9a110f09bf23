"""A side, ready to be measured."""

from pathlib import Path

from msgspec import Struct, structs

from paceline.model.devices import RemoteFolders, Target
from paceline.model.results import Role
from paceline.model.suite_folders import SuiteFolder
from paceline.model.suites import SuiteSettings


class Side(Struct, frozen=True):
    """Base or head: a private copy of the project, and the interpreter and settings to run it."""

    role: Role
    python: str
    snapshot: Path  # the private copy of the whole repository
    root: Path  # the project, at or below the snapshot
    checkout: Path  # the user's own, which no measured process may import from
    allowed: tuple[Path, ...]  # the parts of the checkout that are not the project's code
    paths: tuple[Path, ...]  # go first on the import path
    packages: dict[str, Path | None]  # where each of the project's packages must come from
    folders: dict[str, SuiteFolder]  # by key
    env: dict[str, str]
    import_timeout: float
    case_timeout: float = 0.0  # raises the time limit of every case that is not a command
    timeout_flag: str = ""  # the command's flag that sets the time limit of cases, if it has one
    memory_limit: int | None = None
    suites: tuple[str, ...] = ()  # built-in ones
    suite_settings: SuiteSettings = SuiteSettings()
    served: str = ""  # the key of the folder whose files its workers load
    # If this is set, `python` and `env` are the device's. Paths stay local.
    remote: RemoteFolders | None = None
    watch: Path | None = None  # a `Watch` as JSON; if this is set, its workers are traced

    @property
    def target(self) -> Target | None:
        """The device that this side runs on, or None for this machine."""
        return self.remote.target if self.remote else None

    def to_remote(self, path: Path) -> str:
        """Return a local path as this side's processes see it, which differs on a device."""
        return str(self.remote.to_remote(path) if self.remote else path)

    @property
    def suite_folder(self) -> Path:
        """The project's main folder of benchmarks."""
        return self.folders[""].path

    def serving(self, key: str) -> "Side":
        """Return this side set to load the benchmark folder `key`, if it has such a folder."""
        if key not in self.folders:
            return self
        return structs.replace(self, served=key, root=self.folders[key].root or self.root)
