"""Gather ids into groups, link by link."""

from collections.abc import Callable, Iterable, Mapping


class Grouping:
    def __init__(self, aliases: Mapping[str, str]) -> None:
        """An id that is among `aliases` stands for the one that it has there."""
        self._aliases, self._groups = aliases, dict[str, set[str]]()
        self.continuing: set[str] = set()
        """The ids that have been the later end of a link."""

    def link(self, later: str, earlier: str, unless: Callable[[set[str], set[str]], bool] | None = None) -> bool:
        """Return whether they are now in one group. `unless` is asked about their groups first."""
        one, other = self._group_of(later), self._group_of(earlier)
        if one is not other:
            if unless and unless(one, other):
                return False
            self.continuing.add(self._aliases.get(later, later))
            smaller, larger = sorted((one, other), key=len)
            larger |= smaller
            self._groups |= dict.fromkeys(smaller, larger)
        return True

    def are_together(self, one: str, other: str) -> bool:
        return self._group_of(one) is self._group_of(other)

    def names(self, also: Iterable[str]) -> set[str]:
        """Every id that has been seen, with these."""
        return {*self._groups, *(self._aliases.get(key, key) for key in also)}

    def groups(self) -> list[set[str]]:
        """Those of more than one id."""
        return list({id(group): group for group in self._groups.values() if len(group) > 1}.values())

    def _group_of(self, key: str) -> set[str]:
        key = self._aliases.get(key, key)
        return self._groups.setdefault(key, {key})
