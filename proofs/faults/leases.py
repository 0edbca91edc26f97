from proofs.planting import Fault

_RECOVERY = "busspec/agentbus/queue/recovery.py"

FAULTS = {
    "stale_from_the_end_of_the_lease": Fault(_RECOVERY, ">= claim.expires_at", "> claim.expires_at"),
    "unleased_is_stale_by_age": Fault(_RECOVERY, ">= stale_after_ms", "> stale_after_ms"),
    "stale_stays_stale": Fault(_RECOVERY, "now - claim.since", "(now - claim.since) % 2**32"),
}
