import sys
from importlib.util import find_spec
from pathlib import Path

# The server's wheel carries a private copy of the client, which cannot clash with the files of an installed one.
if not find_spec("watchbill_client"):
    _here = Path(__file__).parent
    sys.path.append(str(_here / "bundled" if (_here / "bundled").is_dir() else _here.parents[1] / "client"))
