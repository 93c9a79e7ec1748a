import sys

from rimewatch.cli import main

sys.exit(main())
