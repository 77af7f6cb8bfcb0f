import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")


class Spool(Generic[T]):
    """A list kept in a file. A report states its counts before its rows, and the rows need not fit in memory."""

    def __init__(self, path: Path) -> None:
        self.path, self.count = path, 0
        path.touch()

    def extend(self, rows: Iterable[T]) -> None:
        with self.path.open("ab") as file:
            for row in rows:
                pickle.dump(row, file)
                self.count += 1

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[T]:
        with self.path.open("rb") as file:
            for _ in range(self.count):
                yield pickle.load(file)
