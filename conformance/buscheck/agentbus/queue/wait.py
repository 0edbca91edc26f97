"""Judging `wait`: which message is claimed, its lease, what is quarantined, and failed agents."""

import re
from typing import NamedTuple

from buscheck.agentbus.queue.scene import Effect, Scene
from buscheck.agentbus.queue.view import folder_of, name_of, stage_of
from buscheck.agentbus.workspace import File
from buscheck.engine.outcome import Step
from busspec.agentbus import instants
from busspec.agentbus.queue import claiming, layout, message, recovery, registry, states
from busspec.agentbus.queue.layout import NEW, PROCESSING, QUARANTINE
from busspec.rules import Rule
from busspec.text import shown

PLAINEST = {"agent": "antigravity", "lease_seconds": 3600}
YEAR_SECONDS = 365 * 86_400
LINK_RULES = (layout.NO_SYMLINK, layout.NO_HARD_LINK)


class Waiting(NamedTuple):
    path: str
    file: File
    good: bool
    rule: Rule | None
    """The rule that says whether it is delivered. None if either will do."""


def waiting_for(scene: Scene, agent: str) -> list[Waiting]:
    return [
        Waiting(path, file, *_classify(scene, agent, path, file))
        for path, file in scene.view.inside(agent, NEW).items()
    ]


def _classify(scene: Scene, agent: str, path: str, file: File) -> tuple[bool, Rule | None]:
    if not file.plain:
        return False, layout.NO_SYMLINK if scene.path(path).is_symlink() else layout.NO_HARD_LINK
    parsed = message.parse(file.data)
    if file.data.count(b"---") > 1 and not re.match(rb"---\r?\n(?:(?!---).*\n)*---\r?\n", file.data):
        return False, None  # a forgiving reader could find a header in it
    if message.fault(parsed, agent, scene.agents):
        return False, claiming.INVALID if parsed else claiming.UNPARSABLE
    if file.data.startswith(b"---\r\n"):
        return True, message.CRLF
    if file.data not in scene.history.saved_by_peer:
        return True, scene.history.strain(file) or claiming.MOVES
    usual = message.READ if instants.stamped(name_of(path)) else message.ANY_NAME
    return True, scene.history.strain(file) or usual


def failure_seen_by(scene: Scene, agent: str) -> bool | None:
    """Whether this agent's `wait` has to end for an ERROR. None if it may or may not."""
    implementer = states.watched_implementer(scene.config, agent)
    if implementer and _state_of(scene, implementer) == "ERROR":
        return True
    unsure = any(_state_of(scene, each) in ("ERROR", "unclear") for each in (agent, implementer) if each)
    return None if unsure else False


def _state_of(scene: Scene, agent: str) -> str | None:
    """Only a *should* says which state is current after damage, or after a clock has gone back."""
    if not (names := scene.view.state_records(agent)):
        return None
    current = scene.view.current_state(agent)
    if (
        not current.record
        or current.passed_over
        or name_of(scene.history.last_state.get(agent, names[-1])) != names[-1]
    ):
        return "unclear"
    return str(current.record["state"])


def wait(scene: Scene, step: Step) -> None:
    agent, lease = (step.get(name, plainest) for name, plainest in PLAINEST.items())
    scene.say(
        f"wait as {agent}" + (f", with a lease of {lease:g} s" if lease != PLAINEST["lease_seconds"] else "")
    )
    fields = {"agent": agent, "lease_seconds": lease, "timeout_seconds": 0}
    if agent not in scene.agents:
        scene.refuses(registry.KNOWN, scene.perform("wait", fields), "unknown-agent", "bad-value")
        return
    waiting, failure = waiting_for(scene, agent), failure_seen_by(scene, agent)
    later_names = {name_of(path) for path in scene.view.messages if stage_of(path) != NEW}
    clash = any(name_of(each.path) in later_names for each in waiting)
    hostile = clash or failure is None or lease > YEAR_SECONDS
    hostile |= any(each.rule not in (claiming.MOVES, message.READ, claiming.UNPARSABLE) for each in waiting)
    effect = _ask(
        scene, fields, hostile, unfinished=[each.path for each in waiting if _is_owed(each)], failure=failure
    )

    if failure:
        scene.refuses(states.ERROR_ENDS_WAIT, effect, "agent-failed")
        return
    _judge_quarantine(scene, effect, agent, waiting, clash)
    if lease > YEAR_SECONDS and not effect.reply.ok:
        unclaimed = effect.before.inside(agent, PROCESSING) == effect.after.inside(agent, PROCESSING)
        scene.check(
            claiming.LEASE_RANGE, unclaimed, "a claim with a lease, or a refusal with no claim", effect
        )
    elif (failure is None and not effect.reply.ok) or (
        failure is False and not _judge_unaffected(scene, effect)
    ):
        return
    elif path := scene.path_in(effect.reply):
        _judge_claim(scene, effect, agent, path, waiting, lease)
    else:
        _judge_no_claim(scene, effect, waiting, clash)


def _is_owed(each: Waiting) -> bool:
    return each.rule is not None and each.rule not in LINK_RULES


def _ask(scene: Scene, fields: Step, hostile: bool, unfinished: list[str], failure: bool | None) -> Effect:
    effect = scene.perform("wait", fields, hostile=hostile)
    if (
        effect.reply.ok
        and not effect.reply["path"]
        and (failure or any(p in effect.after.files for p in unfinished))
    ):
        # A timeout of zero may end before the work does, so only a longer one counts against the target.
        first = scene.effects.pop()
        longer = {"timeout_seconds": 1 + scene.reaction_seconds, "poll_seconds": 0.05}
        effect = scene.perform("wait", {**fields, **longer}, hostile=hostile)
        effect.before, effect.started = first.before, first.started
    return effect


def _judge_unaffected(scene: Scene, effect: Effect) -> bool:
    before = effect.before
    tempting = any(
        b'"ERROR"' in file.data or b'"STOPPED"' in file.data
        for p, file in before.files.items()
        if p.startswith("state/")
    )
    if not tempting and effect.reply.error != "agent-failed":
        return True
    expected = "a wait that goes ahead, since no agent that it watches is in ERROR"
    return scene.check(states.UNAFFECTED, effect.reply.error != "agent-failed", expected, effect)


def _judge_quarantine(scene: Scene, effect: Effect, agent: str, waiting: list[Waiting], clash: bool) -> None:
    claimed = scene.path_in(effect.reply)
    quarantine = layout.folder(agent, QUARANTINE)
    for each in waiting:
        places, label = effect.after.places(each.file), scene.history.label(each.file)
        set_aside = len(places) == 1 and folder_of(places[0]) == quarantine
        if each.rule in LINK_RULES and each.rule:
            effect.explained |= {each.path, *places}
            scene.check(each.rule, claimed not in places, f"{label} not delivered", effect)
        elif each.good and set_aside and each.rule:
            scene.check(each.rule, False, f"{label} delivered, since it is well-formed", effect)
        elif (
            not each.good
            and each.rule
            and (places != [each.path] or (effect.reply.ok and not claimed and not clash))
        ):
            scene.check(each.rule, set_aside, f"{label} in {quarantine}/, unchanged", effect)
        if set_aside:
            judge_arrival(scene, effect, each.path, places[0])
            explained = effect.after.record(places[0] + claiming.ERROR_SUFFIX) is not None
            scene.check(claiming.EXPLAINED, explained, f"a JSON object in {places[0]}.error.json", effect)


def judge_arrival(scene: Scene, effect: Effect, source: str, destination: str) -> None:
    """Account for a move, which must not land on another message."""
    effect.explained |= {source, destination}
    namesake = f"{folder_of(destination)}/{name_of(source)}"
    if (earlier := effect.before.messages.get(namesake)) is not None:
        label = scene.history.label(earlier)
        scene.check(
            claiming.NO_OVERWRITE,
            effect.after.places(earlier),
            f"{label} kept, though it has the same name",
            effect,
        )


def _judge_no_claim(scene: Scene, effect: Effect, waiting: list[Waiting], clash: bool) -> None:
    owed = next((each for each in waiting if each.good), None)
    if not waiting:
        scene.check(claiming.EMPTY, effect.reply.ok and effect.left_messages_alone(), "a timeout", effect)
    if scene.faults or owed is None or owed.rule is None:
        return
    ahead = [each.rule for each in waiting[: waiting.index(owed)]]
    if not effect.reply.ok and any(each.rule in LINK_RULES for each in waiting):
        return  # refusing the inbox is one way not to deliver a link
    if clash:
        rule = claiming.NO_OVERWRITE
    elif ahead and owed.rule in (claiming.MOVES, message.READ):
        rule = claiming.INVALID if claiming.INVALID in ahead else claiming.GOES_ON
    else:
        rule = owed.rule
    again = scene.history.recoveries[owed.file.data]
    expected = f"a claim of {scene.history.label(owed.file)}" + (
        f", recovered {again} times" if again > 1 else ""
    )
    scene.check(rule, False, expected, effect)


def _judge_claim(
    scene: Scene, effect: Effect, agent: str, path: str, waiting: list[Waiting], lease: float
) -> None:
    if not waiting:
        scene.check(claiming.EMPTY, False, "a timeout", effect)
        return
    taken = next((each for each in waiting if effect.after.places(each.file) == [path]), None)
    processing = layout.folder(agent, PROCESSING)
    if scene.faults and taken is None:
        return
    expected = f"one waiting message moved, unchanged, to {processing}/, and its path"
    if (
        not scene.check(claiming.MOVES, taken and folder_of(path) == processing, expected, effect)
        or not taken
    ):
        return
    scene.say(f"-> {scene.history.label(taken.file)}")
    judge_arrival(scene, effect, taken.path, path)
    if taken.good and taken.rule:
        if taken.rule != claiming.MOVES:
            scene.check(taken.rule, True, "", "")
        if any(not each.good for each in waiting[: waiting.index(taken)]):
            scene.check(claiming.GOES_ON, True, "", "")
        _judge_order(scene, effect, taken, waiting)
    expires = recovery.expiry(effect.after.lease(path))
    if lease > YEAR_SECONDS:
        scene.check(
            claiming.LEASE_RANGE, expires and expires > effect.ended, "a lease that can be read", effect
        )
    else:
        scene.check(
            claiming.LEASED,
            effect.is_about_now(expires, later_by=round(lease * 1000)),
            lambda: f"a lease with expires_at about {instants.iso(effect.started + round(lease * 1000))}",
            lambda: shown(effect.after.lease(path) or "no lease that can be read"),
        )


def _judge_order(scene: Scene, effect: Effect, taken: Waiting, waiting: list[Waiting]) -> None:
    history = scene.history
    # The documents do not say where a recovered message stands, or one with a name of some other form.
    ordinary = [
        e for e in waiting if e.rule in (claiming.MOVES, message.READ) and not history.recoveries[e.file.data]
    ]
    passed = [each for each in ordinary if each != taken and each.path in effect.after.files]
    if taken not in ordinary or not passed:
        return
    took = f"a claim of {history.label(taken.file)}"
    older = [each for each in passed if all(map(int.__lt__, _times(each), _times(taken)))]
    if not scene.check(
        claiming.OLDEST, not older, lambda: f"a claim of {history.label(older[0].file)}", took
    ):
        return
    if taken.file.data not in history.saved_by_peer:
        sooner = [
            each for each in passed if history.numbers[each.file.data] < history.numbers[taken.file.data]
        ]
        scene.check(claiming.AS_SENT, not sooner, lambda: f"a claim of {history.label(sooner[0].file)}", took)


def _times(each: Waiting) -> tuple[int, int]:
    """A message is surely older only if its name and its header both say so."""
    parsed = message.parse(each.file.data)
    created = instants.read(parsed.get("created_at")) if parsed else None
    return instants.stamped(name_of(each.path)) or 0, created or 0
