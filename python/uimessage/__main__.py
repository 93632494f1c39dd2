"""`python -m uimessage`."""

from uimessage.cli import main

main(prog_name="uimessage")
