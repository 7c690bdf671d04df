from toolhone.cli.main import main

raise SystemExit(main())
