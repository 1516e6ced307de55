"""A rule file together with all that it uses, in the rule IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from attrs import Factory, define

from rewrite.errors import Diagnostic, RewriteError, Source, Span, did_you_mean
from rewrite.ir.dialect import Dialect
from rewrite.sema import rule_ir as r


@define(eq=False)
class Module:
    source: Source
    dialect: Dialect
    params: dict[str, r.Param] = Factory(dict)
    notes: dict[str, r.Note] = Factory(dict)
    defs: dict[str, r.Def] = Factory(dict)
    queries: dict[str, r.Query] = Factory(dict)
    rules: dict[str, r.Rule] = Factory(dict)
    pipelines: dict[str, r.Pipeline] = Factory(dict)
    lets: dict[str, r.FileLet] = Factory(dict)
    patterns: dict[str, r.NamedPattern] = Factory(dict)
    actions: dict[str, r.NamedAction] = Factory(dict)
    #: Those of the file itself.
    tests: dict[str, r.Test] = Factory(dict)
    #: The files that only keep earlier releases' items within reach.
    retired: set[Source] = Factory(set)
    #: Each `require` that stands outside any item, as a pipeline that always runs first.
    requirements: list[r.Pipeline] = Factory(list)
    #: The symbols that no file defines, by name and kind.
    predefined: dict[tuple[str, str], r.Symbol] = Factory(dict)
    #: With an error among them, the module can be looked at but not run.
    diagnostics: list[Diagnostic] = Factory(list)

    def items(self) -> list[r.Item]:
        values = self.params, self.notes, self.lets, self.defs, self.patterns, self.actions
        tables = *values, self.queries, self.rules, self.pipelines
        return [item for table in tables for item in table.values()]

    def is_own(self, node: r.Node) -> bool:
        return node.span.source is self.source

    def entry(self, name: str | None) -> r.Pipeline:
        """The named pipeline or rule, or else what the file as a whole does."""
        if name in self.pipelines:
            return self.pipelines[name]
        if name in self.rules:
            return self.firing(r.Repeat, [self.rules[name]])
        own = list(filter(self.is_own, self.pipelines.values()))
        if name is None and not own:
            return self.firing(r.Repeat, self.loose_rules())
        outer = [each for each in own if not any(each in other.needs for other in own)]
        if name is None and len(outer) == 1:
            return outer[0]
        listed = "choose one with FILE:NAME from " + ", ".join([*self.pipelines] or self.rules)
        if name is None:
            raise RewriteError(f"{self.source.name} has several pipelines", hint=listed)
        hint = did_you_mean(name, [*self.pipelines, *self.rules]) or listed
        raise RewriteError(f"{self.source.name} has no pipeline or rule `{name}`", hint=hint)

    def rule(self, name: str) -> r.Rule:
        if name not in self.rules:
            hint = did_you_mean(name, self.rules) or "its rules are " + ", ".join(self.rules)
            raise RewriteError(f"{self.source.name} has no rule `{name}`", hint=hint)
        return self.rules[name]

    def loose_rules(self) -> list[r.Rule]:
        """What a file with no pipeline repeats: its own rules, and those that none fires."""
        claimed = {item for pipeline in self.pipelines.values() for item in pipeline.needs}
        rules = (rule for rule in self.rules.values() if rule.span.source not in self.retired)
        return [rule for rule in rules if self.is_own(rule) or rule not in claimed]

    def firing(self, step: type[r.Fire], rules: Iterable[r.Rule]) -> r.Pipeline:
        """A pipeline of one step."""
        span, refs = Span(self.source, 0, 0), tuple(r.Ref(x.span, x.name.symbol) for x in rules)
        needs = frozenset(ref.symbol.item for ref in refs)
        return r.Pipeline(span, r.name_at(span, "", "pipeline"), "", needs, (step(span, refs),))

    def needs(self, entry: r.Item) -> list[r.Item]:
        """The items that running the entry involves, each value after those that it needs."""
        needed = reach(entry, *self.requirements)
        items = [item for item in self.items() if item in needed]
        values = [item for item in items if isinstance(item, r.Param | r.Note | r.Query)]
        values.sort(key=lambda x: (isinstance(x, r.Flow), len(reach(x))))
        return [
            *values,
            *(item for item in items if not isinstance(item, r.Param | r.Note | r.Query)),
        ]


def reach(*starts: r.Item, through_flows: bool = True) -> set[r.Item]:
    """What the items need, directly or through others."""
    found, pending = set[r.Item](), list(starts)
    while pending:
        fresh = pending.pop().needs - found
        found |= fresh
        pending += (item for item in fresh if through_flows or not isinstance(item, r.Flow))
    return found


def fired_by(entry: r.Pipeline) -> list[r.Rule]:
    """The rules that the pipeline can fire, in the order in which it comes to them."""
    seen = {entry}

    def walk(pipeline: r.Pipeline) -> Iterator[r.Rule]:
        for item in (name.symbol.item for name in pipeline.find(r.Ref)):
            if isinstance(item, r.Rule):
                yield item
            elif isinstance(item, r.Pipeline) and item not in seen:
                seen.add(item)
                yield from walk(item)

    return list(dict.fromkeys(walk(entry)))


def with_defs(node: r.Node, *kinds: type[r.Item]) -> list[r.Node]:
    """The node, and the defs and items of these kinds that it names, directly or not."""
    found = {node: None}
    pending = [node]
    while pending:
        for item in (name.symbol.item for name in pending.pop().find(r.Ref)):
            if type(item) in (r.Def, r.FileLet, *kinds) and item not in found:
                found[item] = None
                pending.append(item)
    return list(found)
