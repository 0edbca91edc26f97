from proofs.planting import Fault

_CHOICES = "busref/aotx/device/choices.py"

FAULTS = {
    "numbers_are_allowed": Fault(_CHOICES, "re_seq=call.re_seq", "re_seq=call.re_seq % 2**32"),
    "kinds_are_allowed": Fault(_CHOICES, "provenance=call.provenance", "provenance=call.provenance % 4"),
    "strangers_are_refused": Fault(_CHOICES, "memory.refusals + 1", "min(memory.refusals + 1, 255)"),
    "cuts_and_clamps_are_allowed": Fault(_CHOICES, "1.0 if score > 1", "0.0 if score > 1"),
}
