"""What Watchbill is measured beside. Each is installed once, in an environment of its own under `.venv/peers`."""

import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

FIRST_RELEASE = "a0c333a"
PHOENIX = "arize-phoenix[pg]==20.26.1"
LITELLM = "litellm[proxy]==1.108.*"
_ROOT = Path(__file__).parent.parent


def first_release() -> Path:
    """Its command, with the versions of its dependencies that it was tested with."""
    with TemporaryDirectory() as source:
        archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=_ROOT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-xC", source], input=archive.stdout, check=True)
        return _command(FIRST_RELEASE, "watchbill", "--constraint", f"{source}/constraints.txt", source)


def phoenix() -> Path:
    """With the OpenTelemetry SDK that its own image has. It does not start with the newest."""
    return _command("phoenix", "phoenix", PHOENIX, "opentelemetry-sdk==1.45.0", "opentelemetry-exporter-otlp==1.45.0")


def litellm() -> Path:
    return _command("litellm", "litellm", LITELLM)


def _command(environment: str, name: str, *requirements: str) -> Path:
    folder = _ROOT / ".venv/peers" / environment
    if not (folder / "installed").exists():
        print(f"Installing {environment} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run(
            [folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *requirements], check=True
        )
        (folder / "installed").touch()
    return folder / "bin" / name
