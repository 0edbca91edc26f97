from proofs.planting import Fault

_RELEASE = "busspec/agentbus/task/release.py"

FAULTS = {
    "only_the_exact_word": Fault(
        _RELEASE, "confirmation != CONFIRMATION", "not confirmation.startswith(CONFIRMATION)"
    ),
    "only_a_reviewed_task": Fault(_RELEASE, 'commit != task["implementationCommit"]', "not commit"),
    "only_a_reviewed_graph": Fault(_RELEASE, 'status != "APPROVED" or', 'status != "APPROVED" and'),
    "approval_opens_one_gate": Fault(_RELEASE, '"commit": work.commit,', ""),
}
