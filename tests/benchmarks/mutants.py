"""Small mistakes in source code, and a way to run a function with one of them."""

import ast
import copy
import gc
import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType

OTHER_OPERATOR = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.Pow: ast.Mult}
NAIVE_MOMENTS = {
    "mean_inverse": "1 / {0}.mean",
    "mean_log": "__import__('numpy').log({0}.mean)",
    "mean_log_complement": "__import__('numpy').log(1 - {0}.mean)",
    "harmonic_mean": "{0}.mean",
    "inverse_of_mean": "{0}.mean_inverse",
    "geometric_weights": "{0}.mean",
    "second_moment": "({0}.second_moment - {0}.covariance)",
}


def changes(node):
    """Each kind of mistake that can be made in an expression, with the mistaken source."""
    text = ast.unparse(node)
    match node:
        case ast.BinOp(left, operator, right) if type(operator) in OTHER_OPERATOR:
            yield "flip a sign", f"-({text})"
            yield "scale by 1.01", f"1.01 * ({text})"
            yield "swap an operator", ast.unparse(ast.BinOp(left, OTHER_OPERATOR[type(operator)](), right))
            if isinstance(operator, ast.Add | ast.Sub):
                yield "drop a term", ast.unparse(left)
                yield (
                    "drop a term",
                    ast.unparse(right if isinstance(operator, ast.Add) else ast.UnaryOp(ast.USub(), right)),
                )
            if isinstance(operator, ast.Sub | ast.Div):
                yield "swap two inputs", ast.unparse(ast.BinOp(right, operator, left))
            if re.fullmatch(r"1 / \w+\.mean", text):
                yield "g(E[x]) for E[g(x)]", f"{text[4:]}_inverse"
        case ast.UnaryOp(ast.USub(), operand):
            yield "flip a sign", ast.unparse(operand)
        case ast.Constant(float()):
            yield "scale by 1.01", f"1.01 * {text}"
        case ast.Call(function, [first, second, *rest], keywords) if not text.startswith(("isinstance", "zip")):
            yield "swap two inputs", ast.unparse(ast.Call(function, [second, first, *rest], keywords))
        case ast.Attribute(value, name, ast.Load()):
            if name in NAIVE_MOMENTS:
                yield "g(E[x]) for E[g(x)]", NAIVE_MOMENTS[name].format(ast.unparse(value))
            if name in ("T", "mT"):
                yield "transpose", ast.unparse(value)
            if name in ("value", "geometric_weights", "p") or text == "a.mean_log":
                yield "transpose", f"({text}.mT if getattr({text}, 'ndim', 0) == 2 else {text})"
            if name.startswith("mean") or name in ("variance", "covariance", "precision", "weighted_mean", "value"):
                yield "scale by 1.01", f"1.01 * {text}"


def expressions(node):
    """The nodes of a function's body, but for annotations and the text of errors."""
    for child in node.body if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node):
        if not isinstance(child, ast.Raise) and child is not getattr(node, "annotation", None):
            yield child
            yield from expressions(child)


@cache
def functions(*paths):
    """Each function and method in these files that exists at run time, with its syntax tree."""
    by_place = {
        (each.__code__.co_filename, each.__code__.co_firstlineno): each
        for each in gc.get_objects()
        if type(each) is FunctionType and each.__code__.co_name != "<lambda>"
    }
    found = {}
    for path in paths:
        module = ast.parse(Path(path).read_text(encoding="utf-8"))
        for scope in [module, *(each for each in module.body if isinstance(each, ast.ClassDef))]:
            for tree in (each for each in scope.body if isinstance(each, ast.FunctionDef)):
                first_line = min(each.lineno for each in [tree, *tree.decorator_list])
                if function := by_place.get((str(path), first_line)):
                    found[f"{Path(path).stem}.{function.__code__.co_qualname}"] = function, tree
    return found


@contextmanager
def mutated(function, tree, position, source):
    tree = copy.deepcopy(tree)
    old = list(expressions(tree))[position]

    class Replace(ast.NodeTransformer):
        def visit(self, node):
            return ast.parse(source, mode="eval").body if node is old else self.generic_visit(node)

    def code_in(code, name):
        return next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == name)

    holder = ast.parse("class Holder: pass")  # In a class, so that super() compiles.
    holder.body[0].body = [Replace().visit(tree)]
    module = compile(ast.fix_missing_locations(holder), "<mutant>", "exec")
    original, function.__code__ = function.__code__, code_in(code_in(module, "Holder"), tree.name)
    try:
        yield
    finally:
        function.__code__ = original
