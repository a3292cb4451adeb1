"""`python -m towerline`: the same as the `towerline` command."""

from towerline.cli import main

if __name__ == "__main__":
    main()
