"""Where the workflow library and the schemas are: inside an installed package, beside a checkout's."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent

WORKFLOWS = _ROOT / "workflows"
LIBRARY = WORKFLOWS / "lib"
SCHEMAS = _ROOT / "schemas"
