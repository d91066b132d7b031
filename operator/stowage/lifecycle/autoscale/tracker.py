"""Applies the rule to one Bento: which pods to scrape, the count, and what its status says."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec.structs import replace as replace_record

from stowage.api.figures import format_number, plural
from stowage.api.roles import PREFILL, ROUTER, position_of
from stowage.api.status import AUTOSCALING, Condition, condition
from stowage.api.times import parse_time
from stowage.errors import InputError
from stowage.lifecycle.autoscale.count import Scale, capacity_of, is_balanced
from stowage.lifecycle.autoscale.demand import Member, Work
from stowage.lifecycle.autoscale.rule import Advice, Policy, advise
from stowage.lifecycle.autoscale.usage import Meter, Reading
from stowage.lifecycle.phase import Phase
from stowage.lifecycle.state import BentoState, Replica
from stowage.solver.serving.job import Job
from stowage.solver.task import Task

_LONGEST_START_SECONDS = 3600
# The status gets a new capacity factor only after this much change, so that it is seldom written.
_FACTOR_STEP = 1.1


class Target(NamedTuple):
    """The leader of a ready replica."""

    name: str
    uid: str
    ip: str
    port: int


class Scrape(NamedTuple):
    """Without a reading, `problem` says why there is none."""

    time: float
    reading: Reading | None
    problem: str = ""


@dataclass
class _Group:
    """The replicas of one role. Those that are ready have a target."""

    policy: Policy
    members: Sequence[tuple[Member, Target | None]]


@dataclass
class Tracker:
    """`follow` takes the outcome of each reconcile, and `accept` each round of scrapes."""

    scale: Scale
    news: list[str] = field(default_factory=list)
    """Changes of the count that the caller has yet to announce."""
    _state: BentoState | None = None
    _job: tuple[str, Job] | None = None
    _groups: dict[bool, _Group] = field(default_factory=dict)
    """By whether they are the prefill replicas, as is `_advice`."""
    _advice: dict[bool, Advice] = field(default_factory=dict)
    _meters: dict[Target, Meter] = field(default_factory=dict)
    _problems: dict[Target, str] = field(default_factory=dict)
    _timed: set[str] | None = None

    @property
    def targets(self) -> list[Target]:
        return [target for each in self._groups.values() for _, target in each.members if target]

    def follow(self, state: BentoState) -> None:
        assert state.scale is not None
        self._state, self.scale = state, state.scale
        engines = [each for each in state.live if each.role != ROUTER]
        self._time_starts([each for each in engines if each.status.phase is Phase.READY])
        if state.spec and state.current and not (self._job and self._job[0] == state.revision):
            # This release may refuse a spec that an earlier one placed. The count then stays.
            with suppress(InputError):
                job = Task.of(state.spec).serving
                self._job = (state.revision, job) if job else None
        self._groups = {}
        if not state.split:
            self._advice.pop(True, None)
        for prefill in (False, True) if self._job else ():
            if replicas := [each for each in engines if (each.role == PREFILL) == prefill]:
                self._groups[prefill] = self._group(state, replicas)

    def accept(self, scrapes: Mapping[Target, Scrape], now: float) -> None:
        """`now` and the scrapes' times may be of any one clock."""
        targets, state = self.targets, self._state
        self._meters = {each: self._meters.get(each, Meter()) for each in targets}
        self._problems = {each: scrapes[each].problem for each in targets if each in scrapes}
        for target in self._problems:
            time, reading, _ = scrapes[target]
            self._meters[target] = self._meters[target].after(reading, time)
        if not (state and state.bento.spec.autoscale and False in self._groups):
            return
        limits, before = state.bento.spec.autoscale, self.scale.count
        count = self._advise(False, before, now).count
        if True in self._groups and state.split:
            self._scale_prefill(state, now)
        self.scale = replace_record(self.scale, count=limits.clamp(count))
        self._remember(state)
        if self.scale.count != before:
            self.news.append(
                f"From {before} to {plural(self.scale.count, 'replica')}: {self._load(False)}."
            )

    def _scale_prefill(self, state: BentoState, now: float) -> None:
        before = self._prefill_count(state)
        count = self._advise(True, before, now).count
        if count != before:
            replicas = plural(count, "prefill replica")
            self.news.append(f"From {before} to {replicas}: {self._load(True)}.")
        if self._advice[True].measured or count != before:
            status = replace_record(self.scale.status, prefill_replicas=count)
            self.scale = replace_record(self.scale, status=status)

    def _prefill_count(self, state: BentoState) -> int:
        return replace(state, scale=self.scale).prefill_replicas

    def condition(self, hpas: Sequence[str]) -> Condition:
        """`hpas` are the names of the HorizontalPodAutoscalers that target the Bento."""
        if hpas:
            message = (
                f"The HorizontalPodAutoscaler {hpas[0]} also scales this Bento, and has no effect "
                "while autoscale is set. Delete one of the two."
            )
            return condition(AUTOSCALING, False, "HpaConflict", message)
        for target, problem in self._problems.items():
            if problem and not self._meters[target].recent:
                message = f"The count does not fall, since pod {target.name} {problem}."
                return condition(AUTOSCALING, False, "NoMetrics", message)
        advice, limits = self._advice.get(False), self._state and self._state.bento.spec.autoscale
        if not (advice and limits and any(each.recent for each in self._meters.values())):
            message = "The count stays until a ready replica has been measured."
            return condition(AUTOSCALING, None, "Waiting", message)
        if max(each.peaks[0][1] for each in self._advice.values()) > limits.max_replicas:
            message = "The load needs more replicas than autoscale.maxReplicas allows."
            return condition(AUTOSCALING, True, "AtMaxReplicas", message)
        return condition(
            AUTOSCALING, True, "FollowsLoad", "The count follows the engines' metrics."
        )

    def _time_starts(self, ready: Sequence[Replica]) -> None:
        """Only when a replica is first seen ready, since its pods may later turn unready again."""
        timed, status = self._timed, self.scale.status
        self._timed = {each.placement.metadata.name for each in ready}
        if timed is None and status.start_seconds:
            return
        if self._state and timed:
            self._timed |= timed & {each.placement.metadata.name for each in self._state.live}
        new = [each for each in ready if each.placement.metadata.name not in (timed or ())]
        if new:
            # Those that were ready before the first look may have been unready in between.
            seconds = (min if timed is None else max)(map(_start_seconds, new))
            seconds = min(max(seconds, 1), _LONGEST_START_SECONDS)
            self.scale = replace_record(
                self.scale, status=replace_record(status, start_seconds=seconds)
            )

    def _group(self, state: BentoState, replicas: Sequence[Replica]) -> _Group:
        limits, role = state.bento.spec.autoscale, replicas[-1].role
        # `_job` is kept for each revision, and `inferencePool` can change within one.
        serving = state.bento.spec.serving
        assert limits and serving and self._job
        job = self._job[1]
        policy = Policy(
            work=Work.of(job, role),
            fewest=limits.min_replicas,
            most=limits.max_replicas,
            start_seconds=self.scale.status.start_seconds or 0,
            delay_seconds=limits.scale_down_delay_seconds,
            balanced=is_balanced((each.placement for each in replicas), serving),
        )
        if role == PREFILL:
            policy = replace(policy, fewest=1)
        # A replica that goes could come back only with the new revision, which may be broken.
        if state.old and not any(each.is_up for each in state.current):
            count = self._prefill_count(state) if role == PREFILL else self.scale.count
            policy = replace(policy, fewest=count)
        members = []
        for each in sorted(replicas, key=state.is_current):
            leader, target = each.gang.pods[0], None
            if leader and each.status.phase is Phase.READY:
                target = Target(leader.name, leader.metadata.uid, leader.ip, job.serving.port)
            capacity = capacity_of(each.placement, job.serving)
            members.append((Member(position_of(each.index), capacity, bool(target)), target))
        return _Group(policy, members)

    def _advise(self, prefill: bool, count: int, now: float) -> Advice:
        group, status = self._groups[prefill], self.scale.status
        members = [
            member._replace(recent=self._meters[target].recent) if target else member
            for member, target in group.members
        ]
        factor = status.prefill_capacity_factor if prefill else status.capacity_factor
        last = self._advice.get(prefill) or Advice(count, now, factor=factor or 1)
        self._advice[prefill] = advise(last, count, members, group.policy, now)
        return self._advice[prefill]

    def _remember(self, state: BentoState) -> None:
        """Keeps in the status what a restarted controller must know."""
        status, serving = self.scale.status, state.bento.spec.serving
        changes: dict[str, float] = {}
        for prefill, advice in self._advice.items():
            name = "prefill_capacity_factor" if prefill else "capacity_factor"
            if abs(math.log(advice.factor / (getattr(status, name) or 1), _FACTOR_STEP)) > 1:
                changes[name] = float(f"{advice.factor:.2g}")
        measured = all(each.measured for each in self._advice.values())
        serves = measured and any(each.is_up for each in state.current)
        if serves and serving and serving.traffic:
            changes["replaced_traffic"] = serving.traffic.load
        self.scale = replace_record(self.scale, status=replace_record(status, **changes))

    def _load(self, prefill: bool) -> str:
        advice, group = self._advice[prefill], self._groups[prefill]
        unit = (
            "concurrent requests" if group.policy.work.counts_users else "typical requests a second"
        )
        capacity = advice.factor * min(member.capacity for member, _ in group.members)
        load = format_number(round(advice.load, 6))  # Sums that cancel leave a rounding error.
        return f"the load is {load} {unit}, and a replica carries {format_number(capacity)}"


def _start_seconds(replica: Replica) -> int:
    """`unready_since` is a pod's last change of readiness, so here it is when it became ready."""
    ready_at = max(pod.unready_since for pod in replica.gang.present)
    return round(ready_at - parse_time(replica.placement.metadata.creation_timestamp))
