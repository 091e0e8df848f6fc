"""Handling of the signals with which a user, a terminal or a render farm stops a process."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]


@contextmanager
def capture_stop_signals() -> Iterator[list[int]]:
    """Yield a list that records the stop signals received in the block, instead of handling them."""
    received: list[int] = []
    with ExitStack() as restore:
        for signal_number in STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            # None is a handler that the host program installed from C, which Python could not restore.
            if signal.getsignal(signal_number) not in (None, signal.SIG_IGN):
                previous_handler = signal.signal(signal_number, lambda number, _: received.append(number))
                restore.callback(signal.signal, signal_number, previous_handler)
        yield received


@contextmanager
def defer_stop_signals() -> Iterator[None]:
    """Delay the first stop signal received in the block until the block ends."""
    with capture_stop_signals() as received:
        yield
    if received:
        signal.raise_signal(received[0])


def install_interrupt_handler() -> None:
    """Raise `KeyboardInterrupt` on the first stop signal, and ignore later ones so that cleanup completes."""
    handled_signals = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]

    def handle_signal(*_: object) -> None:
        for number in handled_signals:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in handled_signals:
        signal.signal(number, handle_signal)
