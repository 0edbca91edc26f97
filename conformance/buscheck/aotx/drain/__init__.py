"""The `drain` profile, and the validator of bus files, segments and journals."""
