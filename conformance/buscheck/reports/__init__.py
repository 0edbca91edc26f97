"""The forms of a report. Each is drawn from the JSON report alone."""
