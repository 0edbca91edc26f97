from proofs.planting import Fault

_CHOICES = "busref/agentbus/session/choices.py"

FAULTS = {
    "endings_are_allowed": Fault(_CHOICES, '"exitCode": exit_code', '"exitCode": exit_code and 1'),
    "running_process_is_live": Fault(_CHOICES, "IDLE if quiet_ms", "EXITED if quiet_ms"),
    "exit_decides_the_state": Fault(_CHOICES, "exit_code == 0", "exit_code in (0, 130)"),
    "signal_fails_unless_closing": Fault(_CHOICES, "exit_code == 0", "not exit_code"),
    "reused_only_if_live_and_in_scope": Fault(_CHOICES, '"] in LIVE', '"] != EXITED'),
    "closing_ends_in_a_kill": Fault(_CHOICES, "max(timeout_ms, 100)", "timeout_ms"),
}
