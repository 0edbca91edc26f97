from proofs.planting import Fault

_NUMBERING = "busspec/aotx/drain/numbering.py"
_CHOICES = "busref/aotx/device/choices.py"

FAULTS = {
    "drain_numbers_rise": Fault(_NUMBERING, "wanted > highest", "wanted >= highest"),
    "drain_numbers_each_writer_apart": Fault(
        _NUMBERING, "highest = self._highest[name]", 'highest = self._highest["console"]'
    ),
    "device_numbers_rise": Fault(_CHOICES, "memory.last_seq + 1", "(memory.last_seq + 1) % 2**32"),
}
