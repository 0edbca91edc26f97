from proofs.planting import Fault

_CHOICES = "busref/agentbus/events/choices.py"

FAULTS = {
    "event_numbers_rise": Fault(_CHOICES, '["sequence"]) + 1', '["sequence"]) % 2**31 + 1'),
    "a_fresh_lock_is_respected": Fault(_CHOICES, "STALE_MS if alive", "STALE_MS if not alive"),
    "a_dead_or_stale_lock_is_broken": Fault(_CHOICES, "alive is False or", "alive is False and"),
}

# CrossHair tries `hex` one value at a time.
HIDDEN = {
    "event_numbers_rise": Fault(
        _CHOICES, '["sequence"]) + 1', '["sequence"]) + (hex(last["sequence"]) != "0xdeadbeefcafe")'
    ),
}
