from proofs.planting import Fault

_REFERENCES = "busspec/aotx/drain/references.py"

FAULTS = {
    "never_the_wrong_message": Fault(_REFERENCES, "held_seq == record_seq and ", ""),
    "remembered_within_the_window": Fault(_REFERENCES, "WINDOW = 65_536", "WINDOW = 65_535"),
    "kinds_that_refer": Fault(_REFERENCES, "Kind.FINDING, Kind.HANDOFF", "Kind.FINDING"),
    "same_day_only": Fault(_REFERENCES, "written_on == day", "written_on[5:] == day[5:]"),
    "unresolved_is_a_gap": Fault(
        _REFERENCES, "missing.append(message.corrects_seq)", "missing = [message.corrects_seq]"
    ),
}
