"""Find and repair autograd faults in PyTorch and Paddle programs."""

__version__ = "0.1.0"


def load_ipython_extension(shell: object) -> None:
    """`%load_ext autofix`."""
    from autofix.kernel import extension

    extension.load(shell)


def unload_ipython_extension(shell: object) -> None:
    from autofix.kernel import extension

    extension.unload(shell)
