"""`python -m ppl` is the `pplc` command."""

from ppl.cli import main

main()
