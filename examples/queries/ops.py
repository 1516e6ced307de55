"""The ops of a query plan. Their annotations tell the tester what to draw."""

from dataclasses import dataclass
from typing import Annotated, Literal

from hypothesis import strategies as st

from rewrite.dialects.plain import Plain


@dataclass(frozen=True)
class Row:
    team: int
    pay: int


Column = Literal["team", "pay"]
Count = Annotated[int, st.integers(0, 5)]


@Plain.op()
def select(rows: list[Row], *, column: Column, below: int) -> list[Row]:
    return [row for row in rows if getattr(row, column) < below]


@Plain.op()
def sort(rows: list[Row], *, column: Column) -> list[Row]:
    return sorted(rows, key=lambda row: getattr(row, column))


@Plain.op()
def limit(rows: list[Row], *, count: Count) -> list[Row]:
    return rows[:count]


@Plain.op()
def distinct(rows: list[Row]) -> list[Row]:
    return list(dict.fromkeys(rows))


@Plain.op()
def append(first: list[Row], second: list[Row]) -> list[Row]:
    return first + second


@Plain.op()
def size(rows: list[Row]) -> int:
    return len(rows)


@Plain.op(commutative=True)
def add(one: int, other: int) -> int:
    return one + other
