from proofs.planting import Fault

_CHOICES = "busref/agentbus/session/choices.py"

FAULTS = {
    "command_from_the_first_source": Fault(
        _CHOICES, '("project", project), ("user", user)', '("user", user), ("project", project)'
    ),
    "arguments_from_the_first_source": Fault(_CHOICES, "user | project", "project | user"),
}
