"""What a function's annotations say of the values that the tester should give it."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
import types
import typing
from collections import abc
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np
from hypothesis import strategies as st

from rewrite.dialects.plain.specs import hints_of

_SCALARS = {int: "i64", float: "f64"}
_NUMERIC = (int, float, complex, numbers.Number, np.ndarray, np.generic)
_UNIONS = (typing.Union, types.UnionType)
#: With Hypothesis's own floats, no change in the order of a sum would pass.
_FLOATS = st.integers(-32, 32).map(lambda quarters: quarters / 4)
_INTEGERS = st.integers(-2, 6)
_LONGEST = 6


def scalar_dtype(hint: Any) -> str | None:
    return _SCALARS.get(hint) if isinstance(hint, type) else None


def is_numeric(hint: Any) -> bool:
    """Whether numbers and arrays suit it, as they do a parameter with no annotation."""
    origin = get_origin(hint) or hint
    if origin in _UNIONS:
        return hint == np.typing.ArrayLike or all(map(is_numeric, get_args(hint)))
    is_class = isinstance(origin, type) and origin is not bool and origin.__module__ in _MODULES
    return (
        hint in (Any, object)
        or isinstance(hint, typing.TypeVar)
        or (is_class and issubclass(origin, _NUMERIC))
    )


_MODULES = ("builtins", "numbers", "numpy")


def strategy_of(hint: Any, within: tuple[Any, ...] = ()) -> st.SearchStrategy[Any]:
    """`st.from_type`, but with numbers and sizes that are small enough to meet."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)

    def inner(each: Any) -> st.SearchStrategy[Any]:
        return strategy_of(each, (*within, hint))

    items = [each for each in arguments if each is not ...] or [int, int]
    if hint in (int, Any) or isinstance(hint, typing.TypeVar):
        return _INTEGERS
    if hint is float:
        return _FLOATS
    if origin is Annotated:
        own = [each for each in arguments[1:] if isinstance(each, st.SearchStrategy)]
        is_constrained = any(type(each).__module__ == "annotated_types" for each in arguments[1:])
        return own[-1] if own else st.from_type(hint) if is_constrained else inner(arguments[0])
    if origin in _UNIONS:
        return st.one_of([inner(each) for each in arguments])
    if origin is tuple and arguments and ... not in arguments:
        return st.tuples(*map(inner, arguments))
    if origin in (list, abc.Sequence, abc.Iterable, abc.Collection, tuple, set, frozenset):
        lists = st.lists(inner(items[0]), max_size=_LONGEST)
        return lists.map(origin) if origin in (tuple, set, frozenset) else lists
    if origin in (dict, abc.Mapping):
        return st.dictionaries(inner(items[0]), inner(items[1]), max_size=_LONGEST)
    if _is_record(hint) and hint not in within and _is_built_by_default(hint):
        fields = typing.get_type_hints(hint, include_extras=True)
        names = inspect.signature(hint).parameters if not typing.is_typeddict(hint) else fields
        return st.builds(hint, **{name: inner(fields[name]) for name in names if name in fields})
    return st.from_type(hint)


def _is_record(hint: Any) -> bool:
    is_named_tuple = isinstance(hint, type) and issubclass(hint, tuple) and hasattr(hint, "_fields")
    return isinstance(hint, type) and (
        dataclasses.is_dataclass(hint) or typing.is_typeddict(hint) or is_named_tuple
    )


def _is_built_by_default(kind: type) -> bool:
    """Not if the user has registered a strategy for it, or if it is abstract."""
    with suppress(Exception):
        drawn: Any = st.from_type(kind)
        drawn.validate()
        return typing.is_typeddict(kind) or repr(drawn).startswith(("builds(", "from_type("))
    return False


def fits(value: Any, hint: Any) -> bool:
    """As far as the value can tell."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        return fits(value, arguments[0])
    if hasattr(hint, "__supertype__"):
        return fits(value, hint.__supertype__)
    if origin is Literal:
        return not isinstance(value, np.ndarray) and value in arguments
    if origin in _UNIONS:
        return any(fits(value, each) for each in arguments)
    if hint in (int, float):
        return isinstance(value, int | np.integer) or (hint is float and isinstance(value, float))
    if typing.is_typeddict(hint):
        return isinstance(value, dict) and hint.__required_keys__ <= value.keys()
    if (is_numeric(hint) and origin is not np.ndarray) or not isinstance(origin, type):
        return True
    # A rule spells a list as a tuple, and a lazy result has become a list.
    kinds = (list, tuple) if origin in (list, abc.Iterator, abc.Generator) else origin
    with suppress(TypeError):  # Such as a protocol.
        if not isinstance(value, _NUMERIC if origin is np.ndarray else kinds):
            return False
    is_list = len(arguments) == 1 and isinstance(value, list | tuple | set | frozenset)
    return not is_list or all(fits(each, arguments[0]) for each in value)


def clash(result: Any, parameter: Any) -> bool:
    """Two `NewType`s may hold alike values, and are not each other."""
    kinds = [get_args(x)[0] if get_origin(x) is Annotated else x for x in (result, parameter)]
    if not all(isinstance(each, typing.NewType) for each in kinds):
        return False
    while isinstance(kinds[0], typing.NewType) and kinds[0] is not kinds[1]:
        kinds[0] = kinds[0].__supertype__
    return kinds[0] is not kinds[1]


def things_around(run: Callable[..., Any]) -> Iterator[Any]:
    """The classes in a function's annotations, and the classes and functions of its module."""
    pending, seen = list(hints_of(run).values()), set[int]()
    own = getattr(inspect.unwrap(run), "__globals__", {}).values()
    yield from (each for each in own if inspect.isroutine(each))
    pending += [
        each for each in own if isinstance(each, type) and each.__module__ == run.__module__
    ]
    while pending:
        if id(hint := pending.pop()) in seen:
            continue
        seen.add(id(hint))
        pending += (
            [type(each) for each in get_args(hint)]
            if get_origin(hint) is Literal
            else get_args(hint)
        )
        if isinstance(hint, type) and hint.__module__ not in (
            *_MODULES,
            "typing",
            "collections.abc",
        ):
            yield hint
            pending += [*type.__subclasses__(hint), *inspect.get_annotations(hint).values()]
