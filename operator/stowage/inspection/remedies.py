"""The smallest changes that would place a waiting Bento. Each is checked by simulation."""

import json
import shlex
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import combinations

from msgspec import structs

from stowage.api.keys import GROUP
from stowage.api.node import CORDON, Node
from stowage.api.placement import BentoPlacement
from stowage.api.team import ANY
from stowage.inspection.backfill import backfill_series
from stowage.inspection.changes import Change, ChangeSeries, Patch, change_series, merged
from stowage.inspection.what_if import WhatIf
from stowage.lifecycle.layout_lock import kept_layout
from stowage.lifecycle.simulator import Outcome
from stowage.placement.cluster.state import bento_key
from stowage.placement.scheduler.preemption import Victim, choose_victims
from stowage.placement.scheduler.queue import queue_entry
from stowage.placement.scheduler.team_limits import capacity, gpus_in_words
from stowage.placement.search.refusal import Reason

_NOTHING = Change("", {}, 0)
# On the scale of `Change.loss`. Remedies that disturb other Bentos sort after every edit.
_UNCORDONING, _RELAYOUT, _TEAM_LIMIT, _PRIORITY, _SUSPENDING = 0.2, 1.0, 1.05, 1.1, 1.2


@dataclass(frozen=True)
class Remedy:
    """`commands` are arguments for kubectl. `placement` is where a replica would then go."""

    summary: str
    commands: tuple[str, ...]
    placement: BentoPlacement
    loss: float
    patch: Patch | None = None


def remedies(what_if: WhatIf) -> list[Remedy]:
    """The smallest first. Two edits are tried together only if no one edit will do."""
    options = change_series(what_if.bento.spec, what_if.cluster.snapshot)
    changes = [change for each in options if (change := _mildest(each, what_if))]
    edits = [_edit(what_if, change) for change in changes or _pairs(options, what_if)]
    lent = filter(None, (_mildest(each, what_if) for each in backfill_series(what_if)))
    edits += [_edit(what_if, change) for change in lent]
    others = (_uncordoning, _relayout, _team_limit, _priority, _suspending)
    found = filter(None, [*edits, *(find(what_if) for find in others)])
    return sorted(found, key=lambda remedy: remedy.loss)


def _mildest(series: ChangeSeries, what_if: WhatIf, beside: Change = _NOTHING) -> Change | None:
    def helps(step: object) -> bool:
        return bool(what_if.placed_with(_both(beside, series.change(step)).patch))

    steps = series.steps
    if not series.monotone:
        return next(map(series.change, filter(helps, steps)), None)
    if not helps(steps[-1]):
        return None
    return series.change(steps[bisect_left(steps, True, hi=len(steps) - 1, key=helps)])


def _pairs(options: Sequence[ChangeSeries], what_if: WhatIf) -> Iterator[Change]:
    """Finds the mildest second change beside the largest first one, then reduces the first."""
    for first, second in combinations(options, 2):
        if other := _mildest(second, what_if, first.change(first.steps[-1])):
            one = _mildest(first, what_if, other)
            yield _both(one or first.change(first.steps[-1]), other)


def _both(one: Change, other: Change) -> Change:
    summary = f"{one.summary}, and {other.summary[:1].lower()}{other.summary[1:]}"
    return Change(summary, merged(one.patch, other.patch, keep_nulls=True), one.loss + other.loss)


def _edit(what_if: WhatIf, change: Change, *, otherwise: str = "") -> Remedy | None:
    """The summary ends with the Bentos that are evicted, or with `otherwise` if none is."""
    if not (outcome := what_if.placed_with(change.patch)):
        return None
    summary = change.summary + (_evictions(outcome) or otherwise)
    command = _patch_command(what_if.bento.key, change.patch)
    return Remedy(summary, (command,), outcome.placements[-1], change.loss, {"spec": change.patch})


def _evictions(outcome: Outcome) -> str:
    victims = ", ".join(sorted(set(map(bento_key, outcome.evicted))))
    return f", which evicts {victims}" if victims else ""


def _patch_command(bento: str, patch: Patch) -> str:
    """It says `sbento`, because Yatai also has a resource named `bento`."""
    namespace, _, name = bento.partition("/")
    text = json.dumps({"spec": patch}, separators=(",", ":"))
    return shlex.join(["patch", "sbento", name, "-n", namespace, "--type=merge", "-p", text])


def _fewest(names: Sequence[str], enough: Callable[[Sequence[str]], object]) -> list[str]:
    """A minimal subset of `names` that is `enough`, preferring early names. Empty if none is."""
    if not names or not enough(names):
        return []
    count = bisect_left(range(len(names)), True, key=lambda count: bool(enough(names[:count])))
    chosen = list(names[:count])
    for name in reversed(chosen[:-1]):
        if enough(rest := [each for each in chosen if each != name]):
            chosen = rest
    return chosen


def _relayout(what_if: WhatIf) -> Remedy | None:
    """It puts a run's checkpoints at risk, so it is offered only where waiting cannot help."""
    refusal = what_if.as_it_is.refusal
    if not (kept_layout(what_if.bento) and refusal and refusal.reason is Reason.NO_MATCH):
        return None
    summary = "Set training.relayout to Always (its checkpoints may then not load)"
    return _edit(what_if, Change(summary, {"training": {"relayout": "Always"}}, _RELAYOUT))


def _uncordoning(what_if: WhatIf) -> Remedy | None:
    cluster = what_if.cluster
    nodes = (host.node for host in cluster.snapshot)
    cordoned = {node.metadata.name: node for node in nodes if node.spec.unschedulable}

    def with_open(names: Sequence[str]) -> Outcome | None:
        with ExitStack() as stack:
            for name in names:
                stack.callback(cluster.set_node, name, cordoned[name])
                cluster.set_node(name, _opened(cordoned[name]))
            return what_if.placed_after()

    names = _fewest(sorted(cordoned), with_open)
    if not names or not (outcome := with_open(names)):
        return None
    command = shlex.join(["uncordon", *names])
    return Remedy(f"Uncordon {', '.join(names)}", (command,), outcome.placements[-1], _UNCORDONING)


def _opened(node: Node) -> Node:
    taints = tuple(taint for taint in node.spec.taints if taint.key != CORDON.key)
    return structs.replace(
        node, spec=structs.replace(node.spec, unschedulable=False, taints=taints)
    )


def _team_limit(what_if: WhatIf) -> Remedy | None:
    """The fewest keys of its Team's limit that must rise, each as little as will do."""
    teams = what_if.cluster.teams
    name = teams.team_of(what_if.bento.key)
    if (team := teams.objects.get(name)) is None:
        return None
    limit, most = team.spec.limit, int(capacity(what_if.cluster.snapshot).get(ANY, 0))

    def with_limit(raised: dict[str, int]) -> Outcome | None:
        with ExitStack() as stack:
            stack.callback(teams.set_team, name, team)
            spec = structs.replace(team.spec, limit=limit | raised)
            teams.set_team(name, structs.replace(team, spec=spec))
            return what_if.placed_after()

    def plus(keys: Iterable[str], extra: int) -> dict[str, int]:
        return {key: limit[key] + extra for key in keys}

    def least(key: str) -> int:
        def helps(count: int) -> bool:
            return bool(with_limit(raised | {key: count}))

        return bisect_left(range(raised[key]), True, lo=limit[key] + 1, key=helps)

    # Small rises are tried first, since a large one may admit a larger Bento that is ahead.
    extras = (2**power for power in range(most.bit_length() + 1) if limit)
    if not (extra := next((each for each in extras if with_limit(plus(limit, each))), 0)):
        return None
    raised = plus(_fewest(sorted(limit), lambda keys: with_limit(plus(keys, extra))), extra)
    for key in raised:
        raised[key] = least(key)
    if not raised or not (outcome := with_limit(raised)):
        return None
    words = " and ".join(gpus_in_words(count, key) for key, count in raised.items())
    patch = json.dumps({"spec": {"limit": raised}}, separators=(",", ":"))
    command = shlex.join(["patch", f"teams.{GROUP}", name, "--type=merge", "-p", patch])
    summary = f"Raise the limit of team {name} to {words}{_evictions(outcome)}"
    return Remedy(summary, (command,), outcome.placements[-1], _TEAM_LIMIT)


def _priority(what_if: WhatIf) -> Remedy | None:
    """The lowest PriorityClass that would place the Bento."""
    classes = what_if.cluster.priority_classes
    now = queue_entry(what_if.bento, classes, 0).priority
    higher = (
        name for name in classes if classes[name].value > now and not name.startswith("system-")
    )
    for name in sorted(higher, key=lambda name: (classes[name].value, name)):
        change = Change(f"Set priorityClassName to {name}", {"priorityClassName": name}, _PRIORITY)
        if remedy := _edit(what_if, change, otherwise=", which moves it up the queue"):
            return remedy
    return None


def _suspending(what_if: WhatIf) -> Remedy | None:
    cluster = what_if.cluster
    victims = {
        key: Victim(
            priority=cluster.priority_of(each), gpus=each.spec.gpus, pods=len(each.spec.pods)
        )
        for key, each in cluster.placements.items()
        if bento_key(each) != what_if.bento.key and not each.spec.group
    }
    cheapest = choose_victims(what_if.idle_fits, cluster, victims.get, {}) or set()
    keys = sorted(victims, key=lambda key: (key not in cheapest, -victims[key].gpus, key))
    running = (bento_key(cluster.placements[key]) for key in keys)
    candidates = list(dict.fromkeys([*running, *what_if.others_waiting]))
    names = _fewest(candidates, lambda names: what_if.placed_after(suspending=names))
    if not names or not (outcome := what_if.placed_after(suspending=names)):
        return None
    # Waiting Bentos are suspended first, or they would take what the others free.
    in_order = sorted(names, key=lambda name: name not in what_if.others_waiting)
    commands = tuple(_patch_command(name, {"suspend": True}) for name in in_order)
    summary = f"Wait for {', '.join(names)} to end, or suspend {'them' if names[1:] else 'it'}"
    return Remedy(summary, commands, outcome.placements[-1], _SUSPENDING)
