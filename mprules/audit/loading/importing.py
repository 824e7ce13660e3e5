"""Importing the user's code by name or by path, and saying why that failed."""

import importlib
import importlib.util
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from types import ModuleType

from mprules._text import listing, suggestion
from mprules.audit.errors import AuditError
from mprules.audit.loading.discovery import Excluded, submodules
from mprules.audit.loading.guard import Hang, HardExit, catching_exit, interrupting_after
from mprules.audit.loading.namespaces import import_root, imports_of, is_package
from mprules.distributions import domains
from mprules.rules.resolve.registry import registry

_TOOLKIT = Path(__file__).parents[2]
_PUBLIC_MODULES = ("mprules", "mprules.distributions", "stdrules")
_loaded_text: dict[str, dict[Path, bytes]] = {}
"""The source of each loose file when it was imported here, so that an edited one is imported afresh."""


def search_in(folder: Path) -> None:
    """Let imports find the modules in `folder`, after every installed one."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def import_name(name: str, limit: float) -> ModuleType:
    """`limit`, here and below, is the seconds that one import may take."""
    with _importing(name, limit):
        return importlib.import_module(name)


def import_submodules(package: ModuleType, excluded: Excluded, limit: float) -> None:
    for folder in filter(Path.is_dir, map(Path, getattr(package, "__path__", ()))):
        for parts in submodules(folder, excluded):
            import_name(".".join((package.__name__, *parts)), limit)


def import_path(path: Path, namespaces: Iterable[Path], limit: float) -> ModuleType:
    """The module that a file or a package's folder holds, even where another has the same name."""
    path = path.parent if path.name == "__init__.py" else path
    root = import_root(path, namespaces)
    search_in(root)
    top, *rest = path.relative_to(root).parts
    if (root / top).is_file():
        _require_own_siblings(path)
    if is_namespace := not ((root / top).is_file() or is_package(root / top)):
        sys.path.insert(0, str(root))  # The working copy comes before an installed one.
    else:
        top = _import_top_level(root / top, limit).__name__
    try:
        module = import_name(".".join([top, *(part.removesuffix(".py") for part in rest)]), limit)
    finally:
        if is_namespace and str(root) in sys.path:
            sys.path.remove(str(root))
    if is_namespace:
        _require_name(module.__name__, path)
    return module


def _require_name(name: str, path: Path) -> None:
    if (other := _holder(name)) != (path / "__init__.py" if path.is_dir() else path).resolve():
        raise AuditError(
            f"{path} cannot be imported: the name {name!r} is taken by {other}. "
            "Rename it, or check the two in separate runs."
        )


def _require_own_siblings(file: Path) -> None:
    """A file must not get another checked folder's module in place of the one beside it."""
    for name in {imported.parts[0] for imported in imports_of(file) if not imported.level}:
        sibling = file.parent / f"{name}.py"
        if sibling != file and sibling.is_file() and name in _loaded_text and name in sys.modules:
            _require_name(name, sibling)


def _import_top_level(path: Path, limit: float) -> ModuleType:
    file = path / "__init__.py" if path.is_dir() else path
    name = path.name.removesuffix(".py").replace(".", "_")
    if path.is_file():
        spellings = (f"{name}_{number}" if number > 1 else name for number in count(1))
        name = next(spelling for spelling in spellings if _holder(spelling) in (None, file.resolve()))
        text = file.read_bytes()
        if _loaded_text.get(name, {}).get(file.resolve(), text) != text:
            sys.modules.pop(name, None)
            registry.forget(name)
        _loaded_text[name] = {file.resolve(): text}
    if name in sys.modules:
        _require_name(name, path)
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise AuditError(f"{path} is not a Python module.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with _importing(name, limit):
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return module


def _holder(name: str) -> Path | None:
    """The file that `import name` stands for at present."""
    if name in sys.modules:
        return Path(getattr(sys.modules[name], "__file__", None) or name).resolve()
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).resolve() if spec and spec.origin else None


@contextmanager
def _importing(name: str, limit: float) -> Iterator[None]:
    before = registry.modules()
    # Cached bytecode is dated to the second, so a sign flipped straight after a check would go unseen by the next.
    was_set, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with catching_exit(), interrupting_after(limit):
            yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        declared = {module: each for module, each in registry.modules().items() if each is not before.get(module)}
        for module in declared.keys() - sys.modules.keys():
            registry.forget(module)
        lines = [_failure(name, error)]
        if problems := [f"  {problem}" for each in declared.values() for problem in each.problems]:
            lines += ["These malformed declarations came first, and may be the cause:", *problems]
        raise AuditError("\n".join(lines)) from error
    finally:
        sys.dont_write_bytecode = was_set


def _failure(name: str, error: BaseException) -> str:
    place = _users_line(error, name.partition(".")[0])
    if isinstance(error, ModuleNotFoundError) and not place and f"{name}.".startswith(f"{error.name}."):
        return f"{name!r} is no file, folder or importable module. Check its spelling, or install its package."
    advice = 'Put what it runs as a script under `if __name__ == "__main__":`'
    if isinstance(error, SystemExit):
        function = "os._exit" if isinstance(error, HardExit) else "sys.exit"
        return f"Importing {name} calls {function}({error.code!r}). {advice}.{place}"
    if isinstance(error, Hang):
        return f"Importing {name} {error}. {advice}, or raise the time limit.{place}"
    reason = error.msg if isinstance(error, SyntaxError) else str(error)
    headline = f"Importing {name} fails with {type(error).__name__}: {reason}".removesuffix(": ")
    return headline + place + _name_hint(error)


def _name_hint(error: BaseException) -> str:
    """For a name that one of our modules lacks: the module that has it, or the name probably meant."""
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType) and error.name:
        name, module = error.name, error.obj.__name__
    elif isinstance(error, ImportError) and (match := re.match(r"cannot import name '(\w+)' from '(.+?)'", str(error))):
        name, module = match.groups()
    else:
        return ""
    if module not in (*_PUBLIC_MODULES, domains.__name__):
        return ""
    for other in _PUBLIC_MODULES:
        if other in sys.modules and other != module and name in sys.modules[other].__all__:
            return f"\n  hint: Import it from {other}."
    known = getattr(sys.modules[module], "__all__", None) or [
        each for each, value in vars(domains).items() if isinstance(value, domains.Domain)
    ]
    if longer := [each for each in known if name in each]:
        return f"\n  hint: Choose from {listing(longer, limit=20)}."
    return f"\n  hint: {suggestion(name, known)}"


def _users_line(error: BaseException, package: str) -> str:
    """The innermost line of the traceback that lies in the user's package or outside every library."""
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"\n  {error.filename}:{error.lineno or 1}: {(error.text or '').strip()}"
    libraries = [_TOOLKIT, *(Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib"))]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        is_library = file.startswith("<") or any(Path(file).is_relative_to(folder) for folder in libraries)
        if str(frame.f_globals.get("__name__")).partition(".")[0] == package or not is_library:
            return f"\n  {file}:{line}: {traceback.FrameSummary(file, line, '').line}"
    return ""
