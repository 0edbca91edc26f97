"""Runs any profile: trials, generation, shrinking and the verdict. It knows nothing of either bus."""
