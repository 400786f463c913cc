"""Starts the `flow` command."""

import gc
import signal


def main() -> None:
    # Until a command runs there is nothing to clean up, and Python's handler would show a traceback.
    on_interrupt = signal.getsignal(signal.SIGINT)
    if on_interrupt != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Imports and planning allocate many objects that all stay alive, so looking for cycles is wasted.
    # `benchmarks/scaling.py shapes` defends this, with nothing to do in 10,000 steps.
    gc.set_threshold(200_000, 50, 100)
    from engine.cli import main as command_line

    command_line.main(on_interrupt)


if __name__ == "__main__":
    main()
