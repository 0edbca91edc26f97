"""The `drain` profile."""

from buscheck.aotx.drain import crashes, scenarios, validate
from buscheck.aotx.drain.driver import DrainDriver, RingDriver
from buscheck.aotx.drain.scenarios.vectors import starts_are_slow
from buscheck.engine.explorer import Explorer
from buscheck.engine.profile import Check, Profile, searches
from busspec.aotx.drain import journal

_AIMS = [rule for rule in scenarios.CHECKS.aims if rule is not journal.LIMIT]


def _search(number: int, driver: type[DrainDriver], on_a_ring: tuple[int, int, int]) -> Check:
    def explore(explorer: Explorer) -> None:
        steps = on_a_ring if starts_are_slow(explorer) else (900, 2800, 20_000)
        searches(driver, _AIMS, steps)[0].explore(explorer)

    return Check(f"drain.model.search-{number}", driver, _AIMS, explore)


SEARCHES = [_search(1, DrainDriver, (120, 600, 6000)), _search(2, DrainDriver, (120, 600, 6000))]
SEARCHES += [_search(3, RingDriver, (20, 200, 2000))]

ALIASES = dict.fromkeys(("drain.relayed", "drain.tails"), crashes.TakeoverDriver)
PROFILE = Profile(scenarios.CHECKS, SEARCHES, crashes.CHECKS, validate.VALIDATOR, aliases=ALIASES)
