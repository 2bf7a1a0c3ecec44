"""What each release stored, and a way to put it back."""

from pathlib import Path

from tests.support.sandbox import FIXTURES

STORED = FIXTURES / "stored"
# Three that 0.2.0 wrote in other homes than its sample's: of every runtime, or of many nights.
JOURNALS = STORED / "0.2.0-journals"
RECORDED_IN = Path("/srv/stored")


def restore(sample, box):
    """As if the sample had been written in this sandbox."""
    for path in filter(Path.is_file, sample.rglob("*")):
        content = path.read_bytes()
        if path.suffix != ".db":
            content = content.replace(bytes(RECORDED_IN), bytes(box.root))
        box.write(box.root / path.relative_to(sample), content).chmod(0o644)
    return box
