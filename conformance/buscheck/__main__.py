from buscheck.cli import main

raise SystemExit(main())
