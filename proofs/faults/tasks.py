from proofs.planting import Fault

_WORKFLOW = "busspec/agentbus/task/workflow.py"
_CHOICES = "busref/agentbus/task/choices.py"

FAULTS = {
    "table_is_closed": Fault(_WORKFLOW, '"fail": "ERROR"', '"fail": "FAILED"'),
    "approval_is_final": Fault(_WORKFLOW, "{},", "_ENDS,"),
    "no_step_is_skipped": Fault(_WORKFLOW, '"complete": "REVIEWING"', '"complete": "APPROVED"'),
    "never_dispatched_twice": Fault(_WORKFLOW, '"REVIEWING", **_ENDS', '"REVIEWING", **_STARTS'),
    "no_dead_end": Fault(_WORKFLOW, '"complete": "REVIEWING"', '"complete": "SPEC_READY"'),
    "resuming_starts_a_round": Fault(_CHOICES, 'task["round"] + 1', 'task["round"]'),
    "stopping_is_allowed": Fault(_CHOICES, 'move(task, "stop"', 'move(task, "fail"'),
    "failing_is_allowed": Fault(_CHOICES, 'move(task, "fail"', 'move(task, "stop"'),
    "resuming_is_allowed": Fault(_CHOICES, '{"status": "PLANNING"}', '{"status": "STOPPED"}'),
}
