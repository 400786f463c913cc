"""What a finished step hands to its dependants, and how their expressions see it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from engine.execute.context import Context
from engine.execute.host_files import HostDependency
from engine.plan.deferred import Deferred, DeferredParam, render
from engine.plan.step import Step
from engine.results.records import StepStatus
from engine.spec.scalars import as_text, plain, spelled
from engine.store.cache import Record

_PLACEHOLDERS = {"out": "@out@", "work": "@work@", "jobs": spelled(1, "@jobs@")}


class Activation(Struct, frozen=True):
    """One step's `exports`."""

    step: str
    script: str
    digest: str
    tool_folders: tuple[str, ...]
    hands_on: tuple[HostDependency, ...]


class Product(Struct):
    status: StepStatus
    matrix: dict[str, Any]
    out: str = "/nonexistent"
    """Never empty, so that `rm -r ${{ steps.x.out }}/` in an `always` step is harmless."""
    digest: str = ""
    values: dict[str, str] = field(default_factory=dict)
    activations: tuple[Activation, ...] = ()
    """Its own exports, after those that it activates."""
    record: Record | None = None
    hands_on: tuple[HostDependency, ...] = ()
    """The tools, `path` params and probes that its output can lead a step to."""

    @property
    def succeeded(self) -> bool:
        return self.status in ("ran", "cached")


Products = Mapping[str, Product]


def activations(step_ids: tuple[str, ...], products: Products) -> tuple[Activation, ...]:
    """In order, and each once, even if two templates brought it in."""
    return tuple({a.script: a for step_id in step_ids for a in products[step_id].activations}.values())


class RunSource:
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

    def finish(self, deferred: Deferred, value: Any) -> Any:
        return value


def names_for(step: Step, out: str, context: Context) -> dict[str, Any]:
    """What `out`, `work` and `jobs` stand for."""
    work = f"{context.cache.own}/{context.own_folder('work', step.id)}" if step.uses_work else ""
    return {"out": out, "work": work, "jobs": context.granted(step.cpus)}


def variables(step: Step, source: RunSource) -> dict[str, str]:
    """Its `env`, without those that are unset."""
    if not step.env:
        return {}
    return {name: as_text(value) for name, value in render(step.env, source).items() if value is not None}


class KeySource(RunSource):
    """Renders for the manifest, in which no path within the cache appears."""

    def __init__(self, products: Products) -> None:
        super().__init__(products, _PLACEHOLDERS)
        self.paths: tuple[str, ...] = ()
        self.handed: list[HostDependency] = []
        """What the steps that were mentioned hand on."""
        self.opaque: list[Any] = []
        """Expressions whose value for a placeholder says nothing of the real one, with all that they use."""

    def step(self, step_id: str) -> dict[str, Any]:
        self.handed += self._products[step_id].hands_on
        return super().step(step_id)

    def _out(self, product: Product) -> str:
        return f"/@{product.digest or product.status}@"

    def saw_path(self, path: str) -> None:
        if not path.startswith("/@"):
            self.paths += (path,)

    def finish(self, deferred: Deferred, value: Any) -> Any:
        if deferred.expression.path is None:
            from engine.spec.mentions import looks_at_placeholders

            if looks_at_placeholders(deferred.expression.source):
                self.opaque.append([deferred.expression.source, self._described(deferred.names)])
        return value

    def _described(self, value: Any) -> Any:
        if isinstance(value, DeferredParam):
            return plain(render(value.value, self))
        if isinstance(value, dict):
            whole = getattr(value, "implied", {}) | value
            return {name: self._described(item) for name, item in whole.items() if not callable(item)}
        return plain(value)
