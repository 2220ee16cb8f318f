"""`python -m tbsg_lp` is the `tbsg-lp` command."""

from tbsg_lp.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
