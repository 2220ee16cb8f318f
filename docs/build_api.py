"""Write api.md from the public names and the first paragraphs of their docstrings."""

import inspect
from pathlib import Path

import tbsg_lp as tb

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

`import tbsg_lp as tb`. Each docstring has the details and an example: try `help(tb.solve)`.
All errors derive from `tb.TBSGError`; invalid input raises `tb.ModelError`, also a `ValueError`.
"""


def namespaces():
    """Return the package and its public subpackages, each with the names that it introduces."""
    top = {name: getattr(tb, name) for name in tb.__all__}
    found = {"tb": {name: item for name, item in top.items() if not inspect.ismodule(item)}}
    for name, module in top.items():
        if inspect.ismodule(module):
            own = {key: getattr(module, key) for key in module.__all__ if key not in top}
            found[f"tb.{name}"] = {key: item for key, item in own.items() if callable(item)}
    return {name: items for name, items in found.items() if items}


def call(name, function):
    """Return a function's name and arguments, without their types."""
    signature = inspect.signature(function)
    arguments = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(arguments)}"


def row(title, item):
    summary = " ".join(inspect.getdoc(item).split("\n\n")[0].split())
    return "| " + " | ".join(text.replace("|", r"\|") for text in (f"`{title}`", summary)) + " |"


def rows(name, item):
    if not inspect.isclass(item):
        yield row(call(name, item), item)
        return
    constructor = vars(item).get("__init__")
    written = inspect.isfunction(constructor) and constructor.__code__.co_filename != "<string>"
    yield row(call(name, constructor) if written and item is not tb.Game else name, item)
    for key in vars(item):
        method = getattr(item, key, None)
        if not key.startswith("_") and (inspect.isfunction(method) or inspect.ismethod(method)):
            yield row(call(f"{name}.{key}", method), method)


def page():
    """Return the text of api.md."""
    lines = [INTRODUCTION]
    for namespace, items in namespaces().items():
        lines += [f"## `{namespace}`", "", "| Name | What it is |", "|---|---|"]
        lines += [line for name in sorted(items) for line in rows(name, items[name])]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
