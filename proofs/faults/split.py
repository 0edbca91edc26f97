from proofs.planting import Fault

_KINDS = "busspec/aotx/drain/kinds.py"

FAULTS = {
    "cost_loses_nothing": Fault(_KINDS, "produced = text.partition", "produced = text.rpartition"),
    "handoff_has_a_status": Fault(_KINDS, '"ready", "blocked")', '"ready")'),
}
