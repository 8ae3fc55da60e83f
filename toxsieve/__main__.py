from toxsieve.cli import main

raise SystemExit(main())
