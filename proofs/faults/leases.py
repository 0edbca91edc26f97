from proofs.planting import Fault

_RECOVERY = "busspec/agentbus/queue/recovery.py"
_CHOICES = "busref/agentbus/queue/choices.py"

FAULTS = {
    "recovery_is_allowed": Fault(_CHOICES, ">= claim.expires_at", "> claim.expires_at"),
    "stale_from_the_end_of_the_lease": Fault(_RECOVERY, "EXPIRED if old else PROMPT", "PROMPT"),
    "unleased_is_stale_by_age": Fault(_RECOVERY, "plus(stale_after_ms)", "plus(stale_after_ms + 1)"),
    "stale_stays_stale": Fault(_CHOICES, "now - claim.since", "(now - claim.since) % 2**32"),
    "breaking_a_lock_is_allowed": Fault(_CHOICES, "owner is Owner.UNKNOWN and age_ms", "age_ms"),
}
