"""`python -m proofs`: confirm each contract, and refute it on a copy with a planted fault."""

import argparse
import sys
from fnmatch import fnmatchcase

from proofs.faults import FAULTS, HIDDEN
from proofs.planting import CannotPlant, planted
from proofs.prover import contracts, prove

HIDDEN_FAULT_PATHS = 20


def check(contract: str) -> tuple[bool, str]:
    """Whether the contract is proved, and what to say about it."""
    outcome = prove(contract)
    if outcome.verdict != "confirmed":
        return False, f"{outcome.verdict} (paths: {outcome.paths}): {outcome.detail}"
    try:
        doubt = reason_to_doubt(contract)
    except CannotPlant as error:
        doubt = f"its fault in proofs/faults/ is out of date: {error}"
    return not doubt, f"confirmed, but {doubt}" if doubt else f"paths: {outcome.paths}"


def reason_to_doubt(contract: str) -> str | None:
    if contract not in FAULTS:
        return "proofs/faults/ has no fault for it"
    with planted(FAULTS[contract]) as faulty:
        if (verdict := prove(contract, faulty).verdict) != "refuted":
            return f"on its planted fault it is {verdict}"
    if contract in HIDDEN:
        with planted(HIDDEN[contract]) as faulty:
            if (verdict := prove(contract, faulty, HIDDEN_FAULT_PATHS).verdict) != "not confirmed":
                return f"on its hidden fault it is {verdict}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m proofs", description=__doc__)
    parser.add_argument("globs", nargs="*", metavar="GLOB", help="only these contracts, such as 'leases.*'")
    globs = parser.parse_args().globs or ["*"]
    known = contracts()
    for glob in (*globs, *FAULTS, *HIDDEN):
        if not any(fnmatchcase(contract, glob) for contract in known):
            groups = ", ".join(sorted({contract.partition(".")[0] + ".*" for contract in known}))
            parser.error(f"no contract matches {glob!r}; the groups are {groups}")
    chosen = [contract for contract in known if any(fnmatchcase(contract, glob) for glob in globs)]
    proved = 0
    for contract in chosen:
        holds, remark = check(contract)
        proved += holds
        print(f"{'proved' if holds else 'FAILED'}  {contract:<46}{remark}", flush=True)
    print(f"{proved} of {len(chosen)} contracts confirmed, and refuted on a planted fault")
    return 0 if proved == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
