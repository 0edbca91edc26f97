"""What a request must leave alone. Judged after every request, on whatever its own rules did not explain."""

from buscheck.agentbus.queue.scene import Effect, Scene
from buscheck.agentbus.queue.view import stage_of
from busspec.agentbus.queue import claiming, layout, locks, registry, states


def judge(scene: Scene, effect: Effect) -> None:
    before, after = effect.before, effect.after
    changed = [path for path in effect.changed() if path not in effect.explained]
    left = [lock for lock in after.locks if lock not in before.locks and lock not in effect.explained]
    scene.check(locks.RELEASED, not left, "no lock left", lambda: f"{left[0]} is still there")
    # A link that the suite planted may have been moved, and is still not the target's doing.
    planted = {file.data for file in before.files.values() if not file.plain}
    made = [
        path for path in effect.changed() if path in after.files and after.files[path].data not in planted
    ]
    if made:
        odd = [path for path in made if not after.files[path].plain]
        scene.check(
            layout.PLAIN, not odd, "plain files only", lambda: f"{odd[0]} is a link, or has a second name"
        )
    if scene.faults:  # the other changes are most likely part of the same fault
        return

    def is_mail(path: str) -> bool:
        claim = path.removesuffix(claiming.LEASE_SUFFIX)
        if claim != path:  # a lease with no message may be swept up
            return claim in before.messages and claim not in effect.explained
        return layout.is_message(path) and stage_of(path) is not None

    if before.messages:
        scene.check(
            layout.KEPT, not any(map(is_mail, changed)), "the other messages and leases as they were", effect
        )
    if old_records := {path for path in before.files if path.startswith("state/")} - scene.history.strangers:
        scene.check(
            states.APPEND_ONLY, old_records.isdisjoint(changed), "every earlier record as it was", effect
        )
    if scene.history.strangers:
        held = scene.history.strangers.isdisjoint(changed)
        scene.check(layout.STRANGERS, held, "files that are not the protocol's as they were", effect)
    if layout.CONFIG in before.files:
        same = layout.CONFIG not in changed or (before.config is not None and before.config == after.config)
        scene.check(registry.KEPT, same, "config.json as it was", effect)
