from enum import StrEnum
from typing import Self


class Labelled(StrEnum):
    """An enum whose members are written as `VALUE = "stored value", "Label for people"`."""

    label: str

    def __new__(cls, value: str, label: str) -> Self:
        member = str.__new__(cls, value)
        member._value_, member.label = value, label
        return member

    @classmethod
    def choices(cls) -> list[tuple[str, str]]:
        return [(member.value, member.label) for member in cls]

    @classmethod
    def label_of(cls, value: str) -> str:
        return dict(cls.choices())[value]
