"""The `drain` profile."""

from buscheck.aotx.drain import crashes, scenarios, validate
from buscheck.aotx.drain.driver import DrainDriver, RingDriver
from buscheck.aotx.drain.scenarios.vectors import starts_are_slow
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Check, Profile, rules_in, searches
from busspec.aotx import drain

MACHINE = "buscheck.aotx.drain.machine:DrainMachine"
RULES = [rule for rule in rules_in(drain) if rule not in crashes.RULES]
_OF_ANY_TRIAL = [rule for rule in RULES if rule not in scenarios.rules("segment.limit crash.any-tail")]


def _search(number: int, driver: type[DrainDriver], on_a_ring: tuple[int, int, int]) -> Check:
    def explore(explorer: Explorer) -> None:
        steps = on_a_ring if starts_are_slow(explorer) else (280, 1400, 20_000)
        searches(MACHINE, driver, _OF_ANY_TRIAL, steps)[0].explore(explorer)

    return Check(f"drain.model.search-{number}", driver, _OF_ANY_TRIAL, explore)


_SEARCHES = [_search(1, DrainDriver, (120, 600, 6000)), _search(2, DrainDriver, (120, 600, 6000))]
_SEARCHES += [_search(3, RingDriver, (20, 200, 2000))]

PROFILE = Profile(
    "drain",
    rules_in(drain),
    [*crashes.CHECKS, *scenarios.CHECKS, *_SEARCHES],
    validate.VALIDATOR,
    machine=MACHINE,
    aliases={"drain.relayed": crashes.TakeoverDriver, "drain.tails": crashes.TakeoverDriver},
)
