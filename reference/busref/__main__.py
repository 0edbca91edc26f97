from busref.cli import script

raise SystemExit(script())
