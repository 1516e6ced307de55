"""Arithmetic on dims that are not known until the model runs.

A dim is a number, None for any number at all, or a symbol. A symbol is an atom, which is never
negative, or a polynomial of atoms, which may be. Each has one normal form, so `past + seq` is the
same symbol wherever and however it is worked out. An atom is a dim of an input, a dim that depends
on data, or a call such as `min(seq, 512)` that could not be simplified.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import TypeAlias

from attrs import field, frozen

from rewrite.ir.types import Dim, Symbol

_Known: TypeAlias = int | Symbol
#: Each atom with its power.
_Monomial: TypeAlias = frozenset[tuple[Symbol, int]]
_Terms: TypeAlias = dict[_Monomial, int]

_ONE: _Monomial = frozenset()
#: Past these, a result is None: it would be slow to compare, or might overflow at run time.
_MOST_NODES = 200
_MOST_COEFFICIENT = 2**31


@frozen
class _Polynomial:
    terms: frozenset[tuple[_Monomial, int]]
    nodes: int = field(eq=False)


@frozen(cache_hash=True)
class _Call:
    function: Callable[..., Dim]
    #: The arguments, as a set if their order makes no difference.
    key: tuple[_Known, ...] | frozenset[_Known]
    arguments: tuple[_Known, ...] = field(eq=False)
    nodes: int = field(eq=False)


def unknown_dim() -> Symbol:
    return Symbol(object())


def is_opaque(dim: Dim) -> bool:
    """Whether it is a symbol that `unknown_dim` made."""
    return isinstance(dim, Symbol) and type(dim.name) is object


def _terms(dim: _Known) -> _Terms:
    if isinstance(dim, int):
        return {_ONE: dim} if dim else {}
    if isinstance(dim.name, _Polynomial):
        return dict(dim.name.terms)
    return {frozenset({(dim, 1)}): 1}


def _nodes(dims: Iterable[_Known]) -> int:
    return sum(getattr(getattr(dim, "name", None), "nodes", 1) for dim in dims)


def _atoms(terms: Iterable[_Monomial]) -> list[Symbol]:
    return [atom for monomial in terms for atom, _ in monomial]


def _dim(terms: Mapping[_Monomial, int]) -> Dim:
    terms = {monomial: count for monomial, count in terms.items() if count}
    if terms.keys() <= {_ONE}:
        return terms.get(_ONE, 0)
    atoms = _atoms(terms)
    if terms == _terms(atoms[0]):
        return atoms[0]
    nodes = _nodes(atoms) + sum(power for monomial in terms for _, power in monomial)
    if nodes > _MOST_NODES or max(map(abs, terms.values())) >= _MOST_COEFFICIENT:
        return None
    return Symbol(_Polynomial(frozenset(terms.items()), nodes))


def _call(
    function: Callable[..., Dim], arguments: tuple[_Known, ...], commutes: bool = False
) -> Dim:
    nodes, key = 1 + _nodes(arguments), frozenset(arguments) if commutes else arguments
    return Symbol(_Call(function, key, arguments, nodes)) if nodes <= _MOST_NODES else None


def _arguments(function: Callable[..., Dim], dim: Dim) -> tuple[_Known, ...]:
    """Empty unless the dim is a call of the function."""
    call = dim.name if isinstance(dim, Symbol) else None
    return call.arguments if isinstance(call, _Call) and call.function is function else ()


def _gathered(function: Callable[..., Dim], *dims: _Known) -> Dim:
    """A call of a function for which order, grouping and repeats make no difference."""
    members = (each for dim in dims for each in _arguments(function, dim) or [dim])
    return _call(function, tuple(dict.fromkeys(members)), commutes=True)


# Polynomials


def add(one: Dim, other: Dim) -> Dim:
    if one is None or other is None:
        return None
    if isinstance(one, int) and isinstance(other, int):
        return one + other
    total = Counter(_terms(one))
    total.update(_terms(other))
    return _dim(total)


def multiply(one: Dim, other: Dim) -> Dim:
    if one is None or other is None:
        return None
    if isinstance(one, int) and isinstance(other, int):
        return one * other
    total: Counter[_Monomial] = Counter()
    for (left, m), (right, n) in itertools.product(_terms(one).items(), _terms(other).items()):
        total[frozenset((Counter(dict(left)) + Counter(dict(right))).items())] += m * n
    return _dim(total)


def subtract(one: Dim, other: Dim) -> Dim:
    return add(one, multiply(other, -1))


def total(dims: Iterable[Dim]) -> Dim:
    return reduce(add, [0, *dims])


def product(dims: Iterable[Dim]) -> Dim:
    return reduce(multiply, [1, *dims])


def exact_quotient(whole: Dim, part: Dim) -> Dim:
    """The polynomial that gives `whole` when multiplied by `part`, if there is one."""
    if whole is None or not part:
        return None
    atoms = list(dict.fromkeys(_atoms([*_terms(whole), *_terms(part)])))

    def leading(dim: _Known) -> tuple[list[int], int]:
        return max(([dict(m).get(atom, 0) for atom in atoms], n) for m, n in _terms(dim).items())

    divisor_powers, divisor = leading(part)
    quotient: Dim = 0
    while whole:
        powers, count = leading(whole)
        left = [a - b for a, b in zip(powers, divisor_powers, strict=True)]
        if count % divisor or min(left, default=0) < 0:
            return None
        monomial = frozenset((atom, n) for atom, n in zip(atoms, left, strict=True) if n)
        step = _dim({monomial: count // divisor})
        quotient, whole = add(quotient, step), subtract(whole, multiply(step, part))
    return None if whole is None else quotient


# Order


def is_at_least(one: Dim, other: Dim) -> bool:
    """Whether `one >= other` is proven."""
    difference = subtract(one, other)
    if difference is not None and all(count > 0 for count in _terms(difference).values()):
        return True
    return any(is_at_least(one, bound) for bound in _arguments(minimum, other))


def are_equal(one: Dim, other: Dim) -> bool | None:
    if one is not None and one == other:
        return True
    differ = is_at_least(one, add(other, 1)) or is_at_least(other, add(one, 1))
    return False if differ else None


def minimum(one: Dim, other: Dim) -> Dim:
    if is_at_least(other, one):
        return one
    if is_at_least(one, other):
        return other
    if one is None or other is None or not (is_at_least(one, 0) and is_at_least(other, 0)):
        return None
    return _gathered(minimum, one, other)


def maximum(one: Dim, other: Dim) -> Dim:
    if is_at_least(one, other):
        return one
    if is_at_least(other, one):
        return other
    if one is None or other is None or not (is_at_least(one, 0) or is_at_least(other, 0)):
        return None
    return _call(maximum, (one, other), commutes=True)


def divide(one: Dim, other: Dim) -> Dim:
    """Rounds towards 0, as Div does."""
    if one is None or not isinstance(other, int) or other <= 0:
        return exact_quotient(one, other)
    if isinstance(one, int):
        return one // other if one >= 0 else -(-one // other)
    if not is_at_least(one, 0):
        above, below = (divide(maximum(each, 0), other) for each in (one, multiply(one, -1)))
        return exact_quotient(one, other) or subtract(above, below)
    terms = _terms(one)
    whole = _dim({monomial: count // other for monomial, count in terms.items()})
    rest = _dim({monomial: count % other for monomial, count in terms.items()})
    return add(whole, _call(divide, (rest, other))) if isinstance(rest, Symbol) else whole


def remainder(one: Dim, other: Dim) -> Dim:
    """Where neither is negative, so that all the ways to round agree."""
    if one is None or not isinstance(other, int) or other <= 0 or not is_at_least(one, 0):
        return None
    rest = _dim({monomial: count % other for monomial, count in _terms(one).items()})
    return _call(remainder, (rest, other)) if isinstance(rest, Symbol) else rest


# What ops do with dims


@lru_cache(maxsize=1024)  # Each layer of a model asks again.
def broadcast(one: Dim, other: Dim) -> Dim:
    """The op fails unless they are equal or one of them is 1. So a dim that is not 1 decides."""
    if one == other or other == 1:
        return one
    if one == 1 or isinstance(other, int):
        return other
    if isinstance(one, int):
        return one
    if one is None or other is None:
        return None
    for first, second in ((one, other), (other, one)):
        if all(substituted(second, case) == 1 for case in _cases(first, 1)):
            return first
    return _gathered(broadcast, one, other)


@lru_cache(maxsize=1024)
def or_copied(target: Dim, copied: Dim) -> Dim:
    """What Reshape makes of an item of its target, which copies a dim if it is 0."""
    if target == 0 or target == copied:
        return copied
    if target is None or not is_at_least(target, 0):
        return None
    if is_at_least(target, 1):
        return target
    if copied is None:
        return None
    if all(substituted(copied, case) == 0 for case in _cases(target, 0)):
        return target
    return _call(or_copied, (target, copied))


def left_over(whole: Dim, part: Dim) -> Dim:
    """What Reshape makes of a -1. It fails unless the one size divides the other."""
    found = divide(whole, part) if isinstance(whole, Symbol) else exact_quotient(whole, part)
    if is_at_least(found, 0):
        return found
    return _call(left_over, (whole, part)) if whole and isinstance(part, Symbol) else None


def _cases(dim: _Known, number: int) -> list[dict[Symbol, Dim]]:
    """Substitutions, one of which holds whenever the dim is this number, 0 or 1."""
    terms = _terms(dim)
    if isinstance(dim, int) or min(terms.values()) < 0 or len(_atoms(terms)) > 6:
        return [{dim: number}] if isinstance(dim, Symbol) else [{}]
    left = number - terms.pop(_ONE, 0)
    if left < 0:
        return []
    cases = []
    for chosen in [each for each, count in terms.items() if count == 1] if left else [_ONE]:
        ones: dict[Symbol, Dim] = {atom: 1 for atom, _ in chosen}
        others = ([a for a, _ in monomial if a not in ones] for monomial in terms.keys() - {chosen})
        cases += [ones | dict.fromkeys(zeros, 0) for zeros in itertools.product(*others)]
    return cases


def substituted(dim: Dim, values: Mapping[Symbol, Dim]) -> Dim:
    return _rebuilt(dim, lambda symbol: values.get(symbol, symbol))


def _rebuilt(dim: Dim, replace: Callable[[Symbol], Dim]) -> Dim:
    """With each symbol replaced, from the inside out, and all simplified again."""
    if isinstance(dim, Symbol) and isinstance(dim.name, _Call):
        dim = reduce(dim.name.function, [_rebuilt(each, replace) for each in dim.name.arguments])
    elif isinstance(dim, Symbol) and isinstance(dim.name, _Polynomial):
        dim = total(
            product([count, *(_rebuilt(atom, replace) for atom, n in monomial for _ in range(n))])
            for monomial, count in dim.name.terms
        )
    return replace(dim) if isinstance(dim, Symbol) else dim


def if_positive(dims: Sequence[Dim]) -> list[Dim]:
    """What these dims come to if none of them is 0, so that no Reshape has copied one."""
    positive: set[Dim] = set()

    def resolved(symbol: Symbol) -> Dim:
        for target in _arguments(or_copied, symbol)[:1]:
            if target in positive or any(positive >= {*_atoms([each])} for each in _terms(target)):
                return target
        return symbol

    while not positive.issuperset(dims):
        positive.update(dims)
        for terms in (_terms(dim) for dim in dims if dim):
            positive.update(set.intersection(*({*_atoms([each])} for each in terms)))
        dims = [_rebuilt(dim, resolved) for dim in dims]
    return list(dims)
