"""Starts the `flow` command."""

import signal


def main() -> None:
    # Until a command runs there is nothing to clean up, and Python's handler would show a traceback.
    on_interrupt = signal.getsignal(signal.SIGINT)
    if on_interrupt != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from engine.cli import main as command_line

    command_line.main(on_interrupt)


if __name__ == "__main__":
    main()
