"""Small projects that ship with Paceline, kept as `.txt` so that nothing imports them."""

from pathlib import Path

from paceline.system.folders import files_below

_SAMPLES = Path(__file__).with_name("samples")


def write_sample(name: str, target: Path) -> None:
    for file in files_below(_SAMPLES / name):
        path = target / file.removesuffix(".txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((_SAMPLES / name / file).read_bytes())
