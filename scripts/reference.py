"""Prints docs/reference.md, from the docstrings, the commands' help and the public headers.

`./dev reference` runs it. The Python sources are parsed and not imported, so that the page does not
depend on which extras are installed. The commands are those of the installed package.
"""

import ast
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
# Each public module, with the file that has its `__all__`.
MODULES = {
    "offramp": "_public.py",
    "offramp.text": "text/__init__.py",
    "offramp.serve": "serve/__init__.py",
    "offramp.ray": "ray.py",
}
# Besides dataclasses, the classes that users construct. The others come from calls.
CONSTRUCTED = {"CustomOp", "Graph", "Predictor"}
INTRODUCTION = """\
# Reference

This page lists the public names of [Python](#python), the [commands](#commands), and the headers of
[C and C++](#c-and-c). `./dev reference` writes it from the code. `offramp.compat` has
[ONNX Runtime's names](from-onnx-runtime.md), and `offramp.backend` has [ONNX's](onnx.md)."""

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef


class Parameter(NamedTuple):
    """An argument or a field. `default` is empty if there is none."""

    name: str
    type: str
    default: str


class Option(NamedTuple):
    spelling: str
    meaning: str


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(escape_bars, line))} |" for line in lines)


def escape_bars(cell: str) -> str:
    return cell.replace("|", r"\|")


def source(node: ast.expr | None) -> str:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "field":
        return source(next((it.value for it in node.keywords if it.arg == "default"), None))
    return ast.unparse(node).replace("'", '"') if node else ""


def annotation(node: ast.expr | None) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else source(node)


def docstring(node: Definition) -> tuple[str, dict[str, str]]:
    """The prose, and the entries under `Args:` or `Attributes:`."""
    text = ast.get_docstring(node) or ""
    section = re.search(r"^(?:Args|Attributes):\n((?: .*\n?)+)", text, re.MULTILINE)
    if not section:
        return text, {}
    entries = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", section[1], re.MULTILINE)
    prose = text[: section.start()].rstrip() + "\n" + text[section.end() :]
    return prose.strip(), {name: " ".join(meaning.split()) for name, meaning in entries}


def parameters(function: Function) -> list[Parameter]:
    """In order, with `*` before those that go only by keyword."""
    given = function.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    found = [
        Parameter(it.arg, annotation(it.annotation), source(default))
        for it, default in zip(
            given.args + given.kwonlyargs, defaults + given.kw_defaults, strict=True
        )
    ]
    if given.kwonlyargs:
        found.insert(len(given.args), Parameter("*", "", ""))
    if given.kwarg:
        found.append(Parameter(f"**{given.kwarg.arg}", annotation(given.kwarg.annotation), ""))
    return [it for it in found if it.name != "self"]


def declaration(it: Parameter) -> str:
    return it.name + (it.type and f": {it.type}") + (it.default and f" = {it.default}")


def signature(function: Function, name: str, with_types: bool = True) -> str:
    returned = annotation(function.returns)
    if any(source(it) == "property" for it in function.decorator_list):
        return code(f"{name}: {returned}")
    listed = ", ".join(declaration(it) if with_types else it.name for it in parameters(function))
    start = "async " if isinstance(function, ast.AsyncFunctionDef) else ""
    return code(f"{start}{name}({listed})" + ("" if returned == "None" else f" -> {returned}"))


def parameter_table(head: str, listed: Sequence[Parameter], meanings: dict[str, str]) -> str:
    rows = [
        [*map(code, it), meanings.get(it.name.lstrip("*"), "")] for it in listed if it.name != "*"
    ]
    return table([head, "Type", "Default", "Meaning"], rows)


def describe_function(function: Function, name: str) -> Iterator[str]:
    prose, meanings = docstring(function)
    yield signature(function, name, with_types=not meanings)
    yield prose
    if meanings:
        yield parameter_table("Argument", parameters(function), meanings)


def bullets(meanings: dict[str, str], indent: str = "") -> list[str]:
    return [f"{indent}- `{name}`: {meaning}" for name, meaning in meanings.items()]


def fields(kind: ast.ClassDef) -> list[Parameter]:
    return [
        Parameter(source(it.target), annotation(it.annotation), source(it.value))
        for it in kind.body
        if isinstance(it, ast.AnnAssign)
    ]


def describe_member(member: Definition, owner: str) -> Iterator[str]:
    prose, meanings = docstring(member)
    if isinstance(member, ast.ClassDef):
        head = code(f"{owner}.{member.name}({', '.join(map(declaration, fields(member)))})")
    else:
        head = signature(member, member.name)
    yield f"- {head}"
    if prose:
        yield "  <br>" + " ".join(prose.split())
    yield from bullets(meanings, "  ")


def describe_class(kind: ast.ClassDef) -> Iterator[str]:
    prose, meanings = docstring(kind)
    members = [it for it in kind.body if isinstance(it, Definition)]
    listed = fields(kind)
    yield prose
    if listed and meanings:
        yield parameter_table("Field", listed, meanings)
    elif listed:
        yield f"Fields: {', '.join(code(declaration(it)) for it in listed)}."
    for it in members:
        if isinstance(it, ast.FunctionDef) and it.name == "__init__" and kind.name in CONSTRUCTED:
            yield from describe_function(it, kind.name)
    lines = [] if listed else bullets(meanings)
    for it in members:
        if not it.name.startswith("_"):
            lines += describe_member(it, kind.name)
    yield "\n".join(lines)


def public_definitions(path: Path) -> list[Definition]:
    """What the `__all__` of a file names, wherever the file imports it from."""
    body = ast.parse(path.read_text()).body
    (names,) = (
        ast.literal_eval(it.value)
        for it in body
        if isinstance(it, ast.Assign) and source(it.targets[0]) == "__all__"
    )
    for it in list(body):
        if isinstance(it, ast.ImportFrom) and it.module:
            file = ROOT / "python" / f"{it.module.replace('.', '/')}.py"
            body += ast.parse(file.read_text()).body if file.exists() else []
    definitions = {it.name: it for it in body if isinstance(it, Definition)}
    return [definitions[name] for name in names if name != "__version__"]


def python_part() -> Iterator[str]:
    yield "## Python"
    yield (
        "A `ModelSource` is a path, bytes or a `Graph`. `**options` are the arguments of "
        "[`load`](#offrampload). Every report prints as text, and gives JSON with `to_json()`."
    )
    errors = []
    for module, file in MODULES.items():
        definitions = public_definitions(ROOT / "python/offramp" / file)
        for it in sorted(definitions, key=lambda it: isinstance(it, ast.ClassDef)):
            if it.name.endswith("Error"):
                errors.append([code(f"{module}.{it.name}"), docstring(it)[0]])
                continue
            yield f"### {module}.{it.name}"
            if isinstance(it, ast.ClassDef):
                yield from describe_class(it)
            else:
                yield from describe_function(it, it.name)
    yield "### Exceptions"
    yield table(["Exception", "Meaning"], errors)


def help_of(*command: str) -> str:
    # So wide that argparse wraps nothing.
    environment = os.environ | {"COLUMNS": "1000", "NO_COLOR": "1"}
    arguments = [sys.executable, "-m", "offramp", *command, "--help"]
    return subprocess.check_output(arguments, text=True, env=environment)


def entries_of(text: str) -> list[Option]:
    """The indented entries of CLI11's help or of argparse's, without `--help` itself."""
    column = next(len(it[0]) for it in re.finditer(r"^ +-h, ?--help +", text, re.MULTILINE))
    entries = []
    for line, below in re.findall(r"^(  \S.*)(?:\n {3,}(.*))?", text, re.MULTILINE):
        if not below and line[column - 1 : column] == " ":
            line, below = line[:column], line[column:]
        entries.append(Option(line.strip(), below[:1].upper() + below[1:]))
    return [it for it in entries if "--help" not in it.spelling]


def spelling(entry: str) -> str:
    """The flags and their value, without the checks that CLI11 appends."""
    flags = re.findall(r"(?:^|[ ,])(--?[a-z][\w-]*)", entry)
    if not flags:
        return entry.split()[0]
    value = "".join(entry.partition(flags[-1] + " ")[2].split()[:1])
    choices = re.search(r"\{.*\}", value)
    value = choices[0] if choices else re.sub(r":.*|=-$", "", value)
    return f"{', '.join(flags)} {value}".strip()


def commands_part() -> Iterator[str]:
    # The C++ program need not list the commands that are written in Python.
    listed = [it.spelling for it in entries_of(help_of()) if not it.spelling.startswith("-")]
    in_python = ["serve", "chat"]
    helps = {name: help_of(name) for name in dict.fromkeys(listed + in_python)}
    summaries = []
    takers: dict[Option, list[str]] = {}
    first: dict[str, Option] = {}
    for name, text in helps.items():
        entries = [Option(spelling(it.spelling), it.meaning) for it in entries_of(text)]
        usage = [name, *(it.spelling for it in entries if not it.spelling.startswith("-"))]
        summary = text.split("\n\n")[1] if name in in_python else text.splitlines()[0]
        summaries.append([code(f"offramp {' '.join(usage)}"), summary.removesuffix(".")])
        for option in entries:
            if flag := re.search(r"--[\w-]+", option.spelling):
                # The commands in Python repeat the program's options, with less help or with none.
                earlier = first.setdefault(flag[0], option)
                takers.setdefault(earlier if name in in_python else option, []).append(name)
    shared = {option: names for option, names in takers.items() if len(names) > 1}

    def which(names: list[str]) -> str:
        others = [it for it in helps if it not in names]
        return ", ".join(names) if len(names) <= len(others) else f"All but {', '.join(others)}"

    yield "## Commands"
    yield table(["Command", "Purpose"], summaries)
    yield "### Shared options"
    rows = [[code(it.spelling), it.meaning, which(names)] for it, names in shared.items()]
    yield table(["Option", "Meaning", "Commands"], rows)
    for name in helps:
        if own := [it for it, names in takers.items() if names == [name]]:
            yield f"### Options of {name}"
            yield table(["Option", "Meaning"], [[code(it.spelling), it.meaning] for it in own])


def headers_part() -> Iterator[str]:
    declared = re.compile(
        r"^(?:class|struct|enum class) (?:OFFRAMP_API )?(\w+)[^;\n]*\{"
        r"|^using (\w+)|^#define (OFFRAMP_OP\w+)|^OFFRAMP_(?:C_)?API [^(]*?(\w+)\(",
        re.MULTILINE,
    )
    rows = []
    for path in sorted((ROOT / "include/offramp").iterdir()):
        if names := dict.fromkeys("".join(it) for it in declared.findall(path.read_text())):
            link = f"[{path.name}](../include/offramp/{path.name})"
            rows.append([link, ", ".join(map(code, names))])
    yield "## C and C++"
    yield (
        "Each declaration has its contract in a comment beside it. `<offramp/offramp.hpp>` "
        "includes all the C++ headers."
    )
    yield table(["Header", "Declares"], rows)


def page() -> str:
    paragraphs = [INTRODUCTION, *python_part(), *commands_part(), *headers_part()]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    print(page(), end="")
