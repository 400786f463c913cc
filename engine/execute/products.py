"""What a finished step hands to its dependants, and how their expressions see it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from engine.plan.late import Late
from engine.results.records import StepStatus
from engine.spec.scalars import as_text, spelled
from engine.store.cache import Record

_PLACEHOLDERS = {"out": "@out@", "work": "@work@", "jobs": spelled(1, "@jobs@")}


class Activation(Struct, frozen=True, gc=False):
    script: str
    digest: str
    tool_folders: tuple[str, ...] = ()


class Product(Struct, gc=False):
    status: StepStatus
    matrix: dict[str, Any]
    out: str = "/nonexistent"
    """Never empty, so that `rm -r ${{ steps.x.out }}/` in an `always` step is harmless."""
    digest: str = ""
    values: dict[str, str] = field(default_factory=dict)
    activations: tuple[Activation, ...] = ()
    """Its own exports, after those that it activates."""
    record: Record | None = None

    @property
    def succeeded(self) -> bool:
        return self.status in ("ran", "cached")


Products = Mapping[str, Product]


def activations(step_ids: tuple[str, ...], products: Products) -> tuple[Activation, ...]:
    """In order, and each once, even if two templates brought it in."""
    return tuple({a.script: a for step_id in step_ids for a in products[step_id].activations}.values())


class Real:
    """Renders for the step to run."""

    def __init__(self, products: Products, names: Mapping[str, Any]) -> None:
        self.names = names
        self._products = products

    def step(self, step_id: str) -> dict[str, Any]:
        product = self._products[step_id]
        status = "succeeded" if product.succeeded else product.status
        return {
            "out": self._out(product),
            "values": product.values,
            "status": status,
            "matrix": product.matrix,
        }

    def _out(self, product: Product) -> str:
        return product.out

    def saw_path(self, path: str) -> None:
        pass

    def finish(self, late: Late, value: Any) -> Any:
        return value


class Symbolic(Real):
    """Renders for the manifest, in which no path within the cache appears."""

    def __init__(self, products: Products) -> None:
        super().__init__(products, _PLACEHOLDERS)
        self.paths: tuple[str, ...] = ()

    def _out(self, product: Product) -> str:
        return f"/@{product.digest or product.status}@"

    def saw_path(self, path: str) -> None:
        if not path.startswith("/@"):
            self.paths += (path,)

    def finish(self, late: Late, value: Any) -> Any:
        expression = late.expression
        if expression.path is None and "jobs" in expression.source:
            # `jobs * 2` and `jobs + 1` agree for the placeholder, and are not the same.
            return f"{as_text(value)}@{expression.source.encode().hex()}@"
        return value
