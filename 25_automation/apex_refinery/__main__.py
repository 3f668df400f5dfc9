"""The `apex` command. An agent waits for a hook on every prompt, so that starts before click is imported."""

import sys


def main() -> None:
    if sys.argv[1:] == ["hook"]:
        from apex_refinery.cli.hook.main import main as start
    else:
        from apex_refinery.cli.main import main as start
    start()


if __name__ == "__main__":
    main()
