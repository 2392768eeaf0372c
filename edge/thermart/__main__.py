"""`python -m thermart` is the `thermart` command."""

from thermart.cli import main

if __name__ == "__main__":
    main()
