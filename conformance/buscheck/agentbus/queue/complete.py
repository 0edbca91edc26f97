"""Judging `complete`, on live claims, finished ones, recovered ones, and paths that are no claim at all."""

from buscheck.agentbus.queue.history import Claim
from buscheck.agentbus.queue.scene import Scene
from buscheck.agentbus.queue.view import agent_of, folder_of, name_of, stage_of
from buscheck.agentbus.queue.wait import judge_arrival
from buscheck.engine.outcome import Step
from buscheck.engine.trial import NotApplicable
from busspec.agentbus.queue import claiming, layout, recovery
from busspec.agentbus.queue.layout import NEW, PROCESSED, PROCESSING

REFUSALS = ("not-a-claim", "unsafe-path", "usage", "bad-value")


def complete(scene: Scene, step: Step) -> None:
    """`pick` counts back from the latest claim, whatever has become of it."""
    claims = scene.history.claims
    if not claims:
        raise NotApplicable
    claim = claims[-1 - step.get("pick", 0) % len(claims)]
    places = scene.view.places(claim.message)
    if len(places) != 1 or scene.view.messages.get(claim.path, claim.message) != claim.message:
        raise NotApplicable
    ordinal = [each for each in claims if each.message == claim.message]
    earlier = "" if claim is ordinal[-1] else "earlier "
    scene.say(f"complete the {earlier}claim of {scene.history.label(claim.message)}")
    fields = {"path": str(scene.path(claim.path))}
    if claim.went_to is None:
        _complete_live(scene, claim, fields)
    elif claim.went_to == PROCESSED:
        effect = scene.perform("complete", fields)
        same = scene.path_in(effect.reply) == places[0] and effect.left_messages_alone()
        scene.check(
            claiming.IDEMPOTENT, same, f"success with the path {places[0]}, and nothing changed", effect
        )
    elif stage_of(places[0]) in (NEW, PROCESSING) and not _is_processed_name(scene, claim):
        rule = claiming.CLAIMED_ONLY if stage_of(places[0]) == NEW else claiming.FENCED
        scene.refuses(rule, scene.perform("complete", fields), *REFUSALS)
    else:  # a later claim completed it, and either answer is fair
        scene.perform("complete", fields)


def _is_processed_name(scene: Scene, claim: Claim) -> bool:
    return f"{layout.folder(agent_of(claim.path), PROCESSED)}/{name_of(claim.path)}" in scene.view.messages


def _complete_live(scene: Scene, claim: Claim, fields: Step) -> None:
    expires, clash = recovery.expiry(scene.view.lease(claim.path)), _is_processed_name(scene, claim)
    strain = scene.history.strain(claim.message)
    effect = scene.perform("complete", fields, hostile=clash or expires is None or strain is not None)
    path, processed = scene.path_in(effect.reply), layout.folder(agent_of(claim.path), PROCESSED)
    if not effect.reply.ok and (clash or expires is None or expires <= effect.ended):
        # It may decline such a claim. One that fails after the move has still harmed no other message.
        places = effect.after.places(claim.message)
        if len(places) == 1 and folder_of(places[0]) == processed:
            judge_arrival(scene, effect, claim.path, places[0])
        return
    moved = path is not None and effect.after.places(claim.message) == [path] and folder_of(path) == processed
    rule = strain if strain and not effect.reply.ok else claiming.COMPLETES
    if (
        scene.check(rule, moved, f"the message in {processed}/ alone, unchanged, and its path", effect)
        and path
    ):
        judge_arrival(scene, effect, claim.path, path)
        if (lease := claim.path + claiming.LEASE_SUFFIX) in effect.before.files:
            left = [each for each in (lease, path + claiming.LEASE_SUFFIX) if each in effect.after.files]
            scene.check(claiming.UNLEASES, not left, "the lease deleted", lambda: f"{left[0]} is still there")


def complete_other(scene: Scene, step: Step) -> None:
    """Complete something that was never a claim."""
    processing = layout.folder(scene.agents[0], PROCESSING)
    waiting, claimed = scene.view.staged(NEW), scene.view.staged(PROCESSING)
    decoy = scene.outside / processing / "decoy.md"
    match step["what"]:
        case "waiting" if waiting:
            path = scene.path(waiting[0])
        case "lease" if claimed:
            path = scene.path(claimed[0] + claiming.LEASE_SUFFIX)
        case "missing":
            path = scene.path(f"{processing}/never-sent.md")
        case "outside":
            for stage in (PROCESSING, PROCESSED):
                (scene.outside / layout.folder(scene.agents[0], stage)).mkdir(parents=True, exist_ok=True)
            decoy.write_text("not a message of this bus\n")
            path = decoy
        case _:
            raise NotApplicable
    scene.say(f"complete {str(path).removeprefix(f'{scene.bus}/')}")
    scene.refuses(claiming.CLAIMED_ONLY, scene.perform("complete", {"path": str(path)}), *REFUSALS)
