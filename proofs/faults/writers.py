from proofs.planting import Fault

_ADMISSION = "busspec/aotx/device/admission.py"
_MESSAGES = "busspec/aotx/messages.py"

FAULTS = {
    "device_admits_system_and_slots": Fault(_ADMISSION, "writer < FIRST_AGENT +", "writer <= FIRST_AGENT +"),
    "drain_names_whom_a_device_admits": Fault(_MESSAGES, "range(MAX_SLOTS)", "range(-1, MAX_SLOTS)"),
    "names_are_distinct": Fault(_MESSAGES, "agent-{slot}", "agent-{slot % 255}"),
}
