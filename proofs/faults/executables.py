from proofs.planting import Fault

_EXECUTABLES = "busspec/agentbus/session/executables.py"

FAULTS = {
    "command_from_the_first_source": Fault(
        _EXECUTABLES, '("project", project), ("user", user)', '("user", user), ("project", project)'
    ),
    "arguments_from_the_first_source": Fault(_EXECUTABLES, "user | project", "project | user"),
}
