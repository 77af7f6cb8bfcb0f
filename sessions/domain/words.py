"""How text and queries split into words, the same way for both databases."""

import re
import unicodedata

MAX_TERMS = 12

# Scripts written without spaces are indexed a character at a time, and a word in them is searched as a phrase.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_ACCENT = re.compile("[\u0300-\u036f]")
_MAX_WORD_LENGTH = 200
_WORD = re.compile(rf"[^\W_]{{1,{_MAX_WORD_LENGTH}}}")
_ASCII_WORDS = "".join(each.lower() if each.isalnum() else " " for each in map(chr, range(128)))
_TERM = re.compile(r'"([^"]*)"|(\S+)')


def words(text: str) -> list[str]:
    if text.isascii():
        # The same words as below, several times sooner.
        found = text.translate(_ASCII_WORDS).split()
        if max(map(len, found), default=0) <= _MAX_WORD_LENGTH:
            return found
    return _WORD.findall(folded(text))


def folded(text: str) -> str:
    """Without case or accents, and with spaces in the scripts that have none."""
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return _UNSPACED_CHARACTER.sub(r" \g<0> ", plain).casefold()


def phrases(query: str) -> list[str]:
    """What a query asks for: each quoted phrase, and each other term, as a run of words. Nothing in it is syntax."""
    return _terms(query)[:MAX_TERMS]


def terms_past_the_limit(query: str) -> list[str]:
    return _terms(query)[MAX_TERMS:]


def _terms(query: str) -> list[str]:
    found = (" ".join(words(quoted or bare)) for quoted, bare in _TERM.findall(query))
    return list(dict.fromkeys(filter(None, found)))


def phrases_to_show(query: str) -> list[str]:
    """Those, and all of them as they were typed, since a place that has them so is the best match."""
    wanted = phrases(query)
    return [*wanted, " ".join(words(query))] if len(wanted) > 1 else wanted
