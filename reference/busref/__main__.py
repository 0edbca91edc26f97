from busref.cli import main

raise SystemExit(main())
