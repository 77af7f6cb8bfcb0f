"""What a shell command's text shows: the skills that it touches, and the documents that it writes."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

_LONGEST = 100_000
_WORD = re.compile(r"[\w.@+~$/-]+")
_TOKEN = re.compile(r""""[^"\n]*"|'[^'\n]*'|>+|[;&|\n]|[^\s;&|>"']+""")
_DOCUMENTS = (".pdf", ".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".csv")
_BEFORE_A_TARGET = (">", ">>", "-o", "--output", "tee")
_SAVE_CALL = re.compile(r"""\.(?:save|savefig|to_csv|to_excel|write_pdf)\(\s*\\?["']([^"'\\\n{]{1,300})\\?["']""")


def skill_folders(command: str, cwd: str, local_paths: Iterable[str]) -> set[str]:
    """The names of folders that look like a skill's, and those of `local_paths` that it reaches into."""
    text, found = f"{cwd} {command[:_LONGEST]}", set()
    for word in _WORD.findall(text) if "skill" in text.lower() else ():
        parts = [part for part in word.split("/") if part not in ("", ".", "..", "~")]
        if "SKILL.md" in parts[1:]:
            found.add(parts[parts.index("SKILL.md", 1) - 1])
        elif "skills" in parts[:-1] and "." not in (folder := parts[parts.index("skills") + 1]):
            found.add(folder)
    found |= {path for path in local_paths if re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", text)}
    return {folder for folder in found if folder != "skills" and "$" not in folder and len(folder) <= 200}


def documents_written(command: str, cwd: str) -> set[str]:
    """Absolute paths. One that depends on a variable or on a change of directory is left out."""
    command = command[:_LONGEST]
    if not any(ending in command for ending in _DOCUMENTS):
        return set()
    statements = list(_statements(command))
    base = "" if any(words[0] in ("cd", "pushd") for words in statements) else cwd
    targets = [*(target for words in statements for target in _targets(words)), *_SAVE_CALL.findall(command)]
    paths = {posixpath.normpath(posixpath.join(base, each)) for each in targets if not re.search(r"[$~*`]", each)}
    documents = {path for path in paths if path.startswith("/") and path.endswith(_DOCUMENTS) and len(path) <= 300}
    # A table in /tmp is nearly always scratch work.
    return {path for path in documents if not (path.startswith("/tmp/") and path.endswith(".csv"))}


def _statements(command: str) -> Iterator[list[str]]:
    words: list[str] = []
    for token in [*_TOKEN.findall(command), ";"]:
        if token not in (";", "&", "|", "\n"):
            words.append(token.strip("\"'"))
        elif words:
            yield words
            words = []


def _targets(words: list[str]) -> Iterator[str]:
    if words[0] == "tee":
        yield from takewhile(lambda word: not word.startswith("<"), words[1:])
    elif words[0] in ("cp", "mv"):
        if "-t" in words:  # Its last word is a source.
            return
        *sources, target = words
        if "." in posixpath.basename(target):
            yield target
        else:
            yield from (posixpath.join(target, posixpath.basename(source)) for source in sources[1:])
    elif words[0] not in ("curl", "wget"):  # A download is an input.
        yield from (words[index + 1] for index, word in enumerate(words[:-1]) if word in _BEFORE_A_TARGET)
