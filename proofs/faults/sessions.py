from proofs.planting import Fault

_LIFECYCLE = "busspec/agentbus/session/lifecycle.py"

FAULTS = {
    "running_process_is_live": Fault(_LIFECYCLE, "IDLE if quiet_ms", "EXITED if quiet_ms"),
    "exit_decides_the_state": Fault(_LIFECYCLE, "exit_code == 0", "exit_code in (0, 130)"),
    "signal_fails_unless_closing": Fault(_LIFECYCLE, "exit_code == 0", "not exit_code"),
    "reused_only_if_live_and_in_scope": Fault(_LIFECYCLE, '"] in LIVE', '"] != EXITED'),
    "closing_ends_in_a_kill": Fault(_LIFECYCLE, "max(timeout_ms, 100)", "timeout_ms"),
}
