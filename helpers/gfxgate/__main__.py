from gfxgate.cli import main

raise SystemExit(main())
