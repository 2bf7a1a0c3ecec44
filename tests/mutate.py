"""Finds changes to a module that no test notices.

    python -m tests.mutate agentd.admission,agentctl.fleet.access:targets:authorize tests/fleet

That is all of one module, and two functions of another.

The tests run once, to learn which lines each one reaches. Each mutant is then loaded in a fork of
this process, and meets the tests that reach it, the quickest first. No file is changed, so a
command that a test starts runs the real code, and cannot kill a mutant.
"""

import ast
import os
import re
import signal
import sys
import threading
import time
from collections import defaultdict
from copy import copy
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import FunctionType

import pytest
from _pytest.runner import runtestprotocol

OPPOSITES = [(ast.Eq, ast.NotEq), (ast.In, ast.NotIn), (ast.Is, ast.IsNot), (ast.Add, ast.Sub)]
NEIGHBOURS = [(ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Mult, ast.Div), (ast.BitOr, ast.BitAnd)]
OPERATORS = {a: b for pair in OPPOSITES + NEIGHBOURS for a, b in (pair, pair[::-1])}
FUNCTIONS = {"min": "max", "max": "min", "any": "all", "all": "any"}
REGEX_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]])+\]|[()|]")
NEVER = "(?!)"


def changed(node, **fields):
    node = copy(node)
    vars(node).update(fields)
    return node


def without_one(items):
    return ([*items[:at], *items[at + 1 :]] for at in range(len(items)))


def without_an_alternative(pattern):
    had_bar = [False]
    for token in REGEX_TOKEN.finditer(pattern):
        if token[0] == "(":
            had_bar.append(False)
        elif token[0] == ")":
            had_bar = had_bar[:-1] or [False]
        elif token[0] == "|":
            for at in token.span()[had_bar[-1] :]:
                yield pattern[:at] + NEVER + pattern[at:]
            had_bar[-1] = True


def replacements(node, field):
    """What might stand in the place of `node`, which is that field of its parent."""
    if field in ("test", "ifs"):
        yield from (ast.Constant(True), ast.Constant(False))
    match node:
        case ast.BoolOp(values=values):
            for rest in without_one(values):
                yield changed(node, values=rest) if rest[1:] else rest[0]
        case ast.UnaryOp(op=ast.Not()) if field not in ("test", "ifs"):
            yield node.operand
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                yield changed(node, ops=[*ops[:at], OPERATORS[type(op)](), *ops[at + 1 :]])
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
            yield changed(node, op=OPERATORS[type(op)]())
        case ast.Call(func=ast.Name(id=name)) if name in FUNCTIONS:
            yield changed(node, func=ast.Name(FUNCTIONS[name], ast.Load()))
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)) if field != "upper":
            yield ast.Constant(value + 1)
        case ast.Constant(value=str(value)):
            yield from map(ast.Constant, without_an_alternative(value))
        case ast.Expr(value=ast.Call()) | ast.Raise() | ast.Break() | ast.Continue():
            yield ast.Pass()
        case ast.With(body=body):
            yield ast.If(ast.Constant(True), body, [])


def mutate(parent, lines=None):
    """Changes the tree in place, one way at a time. Gives the lines that reach each change."""
    for field, value in ast.iter_fields(parent):
        if field in ("annotation", "returns", "keywords") and not isinstance(parent, ast.Call):
            continue
        holder = value if isinstance(value, list) else vars(parent)
        for key, node in list(enumerate(value)) if holder is value else [(field, value)]:
            if not isinstance(node, ast.AST):
                continue
            # Outside a function, any test may depend on it.
            is_run = isinstance(node, ast.stmt) and (lines or isinstance(parent, ast.FunctionDef))
            reach = range(node.lineno, node.end_lineno + 1) if is_run else lines
            for other in replacements(node, field):
                holder[key] = ast.copy_location(other, node)
                yield node, other, reach
            holder[key] = node
            yield from mutate(node, reach)


def load(module, tree):
    """Also for those who have imported names from it."""
    old = dict(vars(module))
    exec(compile(ast.fix_missing_locations(tree), module.__file__, "exec"), vars(module))
    # Their tables may hold instances of the old classes.
    for name, kind in old.items():
        if isinstance(kind, type) and kind.__module__ == module.__name__:
            for key, method in vars(vars(module)[name]).items():
                if isinstance(method, FunctionType | property) and not key.startswith("_"):
                    setattr(kind, key, method)
    for name, other in list(sys.modules.items()):
        if name.startswith(("agentctl", "agentd", "tests")):
            for key in vars(other).keys() & old.keys():
                if vars(other)[key] is old[key] and not key.startswith("__"):
                    vars(other)[key] = vars(module)[key]


def passes(test):
    return not any(report.failed for report in runtestprotocol(test, log=False))


def survives(module, tree, tests, seconds):
    if not (child := os.fork()):
        try:
            signal.alarm(int(30 + 10 * seconds))
            load(module, tree)
            os._exit(0 if all(map(passes, tests)) else 1)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def describe(node, other):
    if isinstance(other, ast.Constant) and NEVER in str(other.value):
        at = other.value.index(NEVER)
        return other.value[max(0, at - 20) : at + 30]
    before, after = (ast.unparse(each).partition("\n")[0][:110] for each in (node, other))
    return f"{before}  ->  {after}"


class Mutation:
    def __init__(self, names):
        parts = [name.split(":") for name in names]
        self.modules = {import_module(module): functions for module, *functions in parts}
        self.reached, self.seconds = defaultdict(set), {}

    def watch(self, test):
        files = {module.__file__ for module in self.modules}

        def trace(frame, _event, _argument):
            if frame.f_code.co_filename not in files:
                return None
            self.reached[test, frame.f_code.co_filename].add(frame.f_lineno)
            return trace

        started = time.monotonic()
        sys.settrace(trace), threading.settrace(trace)
        has_passed = passes(test)
        sys.settrace(None), threading.settrace(None)
        self.seconds[test] = time.monotonic() - started
        if not has_passed:
            pytest.exit(f"{test.nodeid} fails with no mutant", 1)

    def pytest_runtestloop(self, session):
        for test in session.items:
            self.watch(test)
        for module in self.modules:
            self.try_mutants(module, sorted(session.items, key=self.seconds.get))
        return True

    def try_mutants(self, module, tests):
        path = module.__file__
        tree, tests = ast.parse(Path(path).read_text()), [t for t in tests if self.reached[t, path]]
        seconds, made, left = sum(map(self.seconds.get, tests)), 0, 0
        if not survives(module, tree, tests, seconds):
            pytest.exit(f"{module.__name__} fails its tests when it is only loaded again", 1)
        named = [it for it in tree.body if getattr(it, "name", None) in self.modules[module]]
        if len(named) < len(self.modules[module]):
            pytest.exit(f"{module.__name__} lacks one of {self.modules[module]}", 1)
        for node, other, lines in chain.from_iterable(map(mutate, named or [tree])):
            made += 1
            near = [it for it in tests if not lines or self.reached[it, path].intersection(lines)]
            if survives(module, tree, near, seconds):
                left += 1
                print(f"{os.path.relpath(path)}:{node.lineno}: {describe(node, other)}", flush=True)
        print(f"{module.__name__}: {made} mutants, {left} survived", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    options = ["-n0", "-qq", "--tb=no", "-p", "no:faulthandler", *sys.argv[2:]]
    sys.exit(pytest.main(options, plugins=[Mutation(sys.argv[1].split(","))]))
