"""Which item a name means in which file, given `use … as` and `use … without`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from attrs import Factory, define, frozen

from rewrite.errors import Diagnostic, Source, Span, did_you_mean
from rewrite.syntax.tree import Tree

_KINDS = {"define": "def", "short_rule": "rule", "file_let": "let"}
#: Items of the kinds in one of these are spelled alike where they are used.
_RIVALS = [("param", "query", "let"), ("note", "flow"), ("def", "pattern", "action")]
#: A kind, and a name with the prefix of its file.
Key = tuple[str, str]


@frozen
class Use:
    user: Source
    used: Source
    left_out: Sequence[Tree] = ()
    #: Of the file's name, where the user gives it.
    span: Span | None = None


@define
class Namespaces:
    #: What the `as` of each file puts before its names: "", "gates." or "gates.pauli.".
    prefixes: dict[Source, str] = Factory(dict)
    shipped: set[Source] = Factory(set)
    retired: set[Source] = Factory(set)
    uses: list[Use] = Factory(list)
    definitions: list[Tree] = Factory(list)
    #: What `settle` makes of the definitions.
    items: dict[Key, Tree] = Factory(dict)
    #: For an item that is left out, the name that may stand in for it.
    left_out: dict[Key, str] = Factory(dict)
    #: For a shipped item whose name a user's file takes, the name that shipped files know it by.
    hidden: dict[Key, str] = Factory(dict)
    #: Each "gates." of the prefixes.
    aliases: set[str] = Factory(set)

    def settle(self) -> Iterator[Diagnostic]:
        self.aliases = set(self.prefixes.values())
        dropped: set[Tree] = set()
        for use in (use for use in self.uses if use.left_out):
            yield from self._leave_out(use, dropped)
        for item in (item for item in self.definitions if item not in dropped):
            yield from self._define(item)

    def full_name(self, name: str, source: Source) -> str:
        """`ps.async` in a file that is used as `ps` stays `ps.async`."""
        prefix = self.prefixes.get(source, "")
        alias = prefix[:-1].rpartition(".")[2]
        return prefix + (name.removeprefix(f"{alias}.") if alias else name)

    def find(self, name: Tree, *kinds: str) -> Key | None:
        source = name.span.source
        full = self.full_name(name.value, source)
        for kind in kinds:
            key = kind, full
            if key in self.hidden and source in self.shipped:
                return kind, self.hidden[key]
            if key in self.left_out:
                key = kind, self.left_out[key]
            if key in self.items:
                return key
        alias, dot, rest = name.value.partition(".")
        if dot and rest.startswith(f"{alias}."):  # `ps.ps.async` is right too.
            return self.find(Tree("name", [], rest, name.span), *kinds)
        return None

    def is_left_out(self, name: Tree, *kinds: str) -> bool:
        full = self.full_name(name.value, name.span.source)
        return any((kind, full) in self.left_out for kind in kinds)

    def is_alias(self, name: Tree) -> bool:
        return f"{self.prefixes.get(name.span.source, '')}{name.value}." in self.aliases

    def known(self, source: Source, *kinds: str) -> list[str]:
        """The names of such items, as this file would write them."""
        prefix = self.prefixes.get(source, "")
        names = (name for kind, name in self.items if kind in kinds and name.startswith(prefix))
        return [name.removeprefix(prefix) for name in names]

    def rules_of(self, sources: Collection[Source]) -> list[str]:
        """With those that stand in for the rules that are left out."""
        keys = (self._key(item) for item in self.definitions if item.span.source in sources)
        return [self.left_out.get(key, key[1]) for key in keys if key[0] == "rule"]

    def _key(self, item: Tree) -> Key:
        name = self.full_name(item.children[0].value, item.span.source)
        return _KINDS.get(item.kind, item.kind), name

    def _leave_out(self, use: Use, dropped: set[Tree]) -> Iterator[Diagnostic]:
        sources, size = {use.used}, 0
        while size < len(sources):
            size = len(sources)
            sources |= {each.used for each in self.uses if each.user in sources} - {use.user}
        offered = [(self._key(x), x) for x in self.definitions if x.span.source in sources]
        for name in use.left_out:
            full = self.full_name(name.value, use.used)
            found = [(key, item) for key, item in offered if key[1] == full]
            if not found:
                hint = did_you_mean(name.value, [item.children[0].value for _, item in offered])
                yield Diagnostic(f"that file has no `{name.value}`", name.span, hint)
            for key, item in found:
                dropped.add(item)
                for kind in _rivals(key[0]):
                    self.left_out[kind, full] = self.full_name(name.value, use.user)

    def _define(self, item: Tree) -> Iterator[Diagnostic]:
        kind, name = key = self._key(item)
        for rival in _rivals(kind):
            earlier = self.items.get((rival, name))
            if earlier is None:
                continue
            theirs = [each for each in (earlier, item) if each.span.source in self.shipped]
            if _repeats(item, earlier):
                return
            if len(theirs) != 1 or rival == kind == "param":
                yield defined_twice(item, earlier)
                return
            # A name that a later release adds must not break a file that has it already.
            hidden = self._key(theirs[0])
            self.hidden[hidden] = f"shipped.{name}"
            self.items[hidden[0], self.hidden[hidden]] = theirs[0]
            if theirs == [item]:
                return
            del self.items[hidden]
        self.items[key] = item


def _rivals(kind: str) -> Sequence[str]:
    return next((kinds for kinds in _RIVALS if kind in kinds), [kind])


def defined_twice(item: Tree, earlier: Tree) -> Diagnostic:
    name, first = item.children[0], earlier.children[0]
    hint = None
    if name.span.source is not first.span.source:
        hint = f'to replace it, write `use "…" without {name.value}`; to keep both, `use "…" as …`'
    message = f"`{name.value}` is defined twice"
    return Diagnostic(message, name.span, hint, related=((first.span, "first here"),))


def _repeats(item: Tree, earlier: Tree) -> bool:
    """Two files may each declare a parameter that they share, if they spell it alike."""
    if not item.kind == earlier.kind == "param" or item.span.source is earlier.span.source:
        return False
    one, other = ([part and part.span.text for part in each.children] for each in (item, earlier))
    return one == other


def has_own_note(flow: Tree) -> bool:
    """`flow name on ops = default` has; `flow name on ops.note` has not."""
    _, subject, after, _ = flow.children
    return "=" in flow.span.source.text[subject.span.end : after.span.start]
