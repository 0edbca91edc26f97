"""The queue under the step controller: `crash` and `race` are its models, and `checks` says what they play."""
