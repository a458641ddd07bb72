"""`python -m dualflow`, which is how `torchrun` starts it."""

from dualflow.cli import main

main()
