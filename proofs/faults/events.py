from proofs.planting import Fault

_JOURNAL = "busspec/agentbus/events/journal.py"

FAULTS = {
    "event_numbers_rise": Fault(_JOURNAL, '["sequence"]) + 1', '["sequence"]) % 2**31 + 1'),
}

# CrossHair tries `hex` one value at a time.
HIDDEN = {
    "event_numbers_rise": Fault(
        _JOURNAL, '["sequence"]) + 1', '["sequence"]) + (hex(last["sequence"]) != "0xdeadbeefcafe")'
    ),
}
