"""The options of `watchbill verify`, and its offline half, which runs before Django is set up."""

import json
import re
import sys
from argparse import ArgumentParser
from pathlib import Path

from dashboard.exports.bundles.reading import verify_bundle
from sessions.infrastructure.errors import Refused
from sessions.log.signed_notes import VerifierKey


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", nargs="?", type=Path, help="verify this offline, instead of the store")
    parser.add_argument(
        "--public-key", action="append", default=[], metavar="KEY", help="a verifier key, or a file of them"
    )
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="one kept earlier, which the log must extend")
    parser.add_argument("--project", metavar="SLUG", help="check only this project")


def read_keys(given: list[str]) -> list[VerifierKey]:
    texts = (
        each if re.search(r"\+[0-9a-f]{8}\+", each) or not Path(each).is_file() else read_text(Path(each))
        for each in given
    )
    return [VerifierKey.parse(line) for text in texts for line in text.split() or [""]]


def read_text(path: Path) -> str:
    """Read a key or a checkpoint.

    An editor or a shell may have changed its encoding, its line ends and the spaces around them.
    """
    content = path.read_bytes()
    if not (text := content.decode(json.detect_encoding(content), errors="replace").strip()):
        raise Refused(f"{path} is empty.")
    return "".join(f"{line.strip()}\n" for line in text.splitlines())


def verify_if_bundle(arguments: list[str]) -> None:
    """Verify a bundle and exit, if the arguments name one."""
    add_options(parser := ArgumentParser("watchbill verify", add_help=False))
    options, unknown = parser.parse_known_args(arguments)
    if unknown or options.bundle is None:
        return
    try:
        if not options.public_key:
            raise Refused(
                "Give --public-key, with a key that you got from the server's owner. No key inside a bundle is trusted."
            )
        earlier = read_text(options.checkpoint) if options.checkpoint else ""
        found = verify_bundle(options.bundle, read_keys(options.public_key), earlier)
    except Refused as fault:
        sys.exit(str(fault))
    except OSError as error:
        sys.exit(f"{error.filename or options.bundle}: {error.strerror}.")
    counts = f"records: {found.records:,}, erased: {found.erased:,}, streams: {found.streams:,}"
    print(f"The bundle is intact ({counts}), under checkpoint {found.head.size:,} of project {found.head.project}.")
    sys.exit(0)
