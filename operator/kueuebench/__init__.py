"""Kueue benchmarks as Kubernetes custom resources. docs/python.md lists the public names."""

from typing import TYPE_CHECKING

from kueuebench.api.errors import UserError

if TYPE_CHECKING:
    from kueuebench.stored import Run, load
else:
    # Hidden from type checkers, which would otherwise accept any name.
    def __getattr__(name):
        """Every process imports this package, and most must start without pyarrow."""
        if name not in ("Run", "load"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from kueuebench import stored

        return getattr(stored, name)

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = ["Run", "UserError", "__version__", "load"]
__version__ = "0.2.0"
