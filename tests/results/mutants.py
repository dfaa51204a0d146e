"""Mutation tests of the judgement: `python tests/results/mutants.py [MODULE...]`.

Each mutant changes one expression or statement of one function. It is swapped into this process,
and the tests of test_judgement.py that reach the function run until one fails.
"""

import ast
import copy
import functools
import importlib
import inspect
import sys
from itertools import zip_longest
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parents[1] / name) for name in (".", "support")]

import test_judgement  # noqa: E402

MODULES = ("judgement", "standing", "losses", "baseline", "coverage")
LEFT_OUT = ("executed_keys", "accept_drop")
"""The judgement calls neither: one is kept for old callers, and the other writes to a source."""
OPERATORS = {
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div],
    ast.Div: [ast.Mult],
    ast.BitOr: [ast.BitAnd],
}
OPPOSITES = {"any": "all", "all": "any", "min": "max", "max": "min"}
FASTER = "The code that was removed only saves time."
EXPLAINED = {
    (
        "_losses",
        "gaps_of(now.run)]",
    ): "The run has its other gaps already, and none is added twice.",
    ("gaps", "self.capabilities), 11)"): "A message would name 11 lost capabilities, not 10.",
    ("with_tests", "for one in results}"): FASTER,
    ("lost_tests", "in covered.tests if _is_lost"): FASTER,
    ("_references", "if True:"): FASTER,
    ("_expected", "in earlier if _is_lost"): FASTER,
    ("_hidden_by_rules", "for key in covered.tests:"): FASTER,
    ("_with_failures", "return key in tests.files and key not"): FASTER,
    ("_with_failures", "ids.is_file(key[1])"): FASTER,
    ("latest", "files = frozenset(map(task_of, tests))"): FASTER,
}
"""Why each survivor changes no verdict, by its function and a part of its changed line."""


def variants(node):
    """What a node may be replaced by."""
    if isinstance(node, ast.BoolOp):
        yield from (
            ast.BoolOp(node.op, rest) if rest[1:] else rest[0]
            for rest in each_left_out(node.values)
        )
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr | ast.Sub):
        yield from (node.left, node.right)
    if isinstance(node, ast.UnaryOp):
        yield node.operand
    if isinstance(node, ast.IfExp):
        yield from (node.body, node.orelse)
    if isinstance(node, ast.If):
        yield from (ast.If(ast.Constant(one), node.body, node.orelse) for one in (True, False))
    if isinstance(node, ast.comprehension) and node.ifs:
        yield ast.comprehension(node.target, node.iter, [], 0)
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        yield ast.Constant(not node.value if isinstance(node.value, bool) else node.value + 1)
    if isinstance(node, ast.Name) and node.id in OPPOSITES:
        yield ast.Name(OPPOSITES[node.id], node.ctx)
    if isinstance(node, ast.Call):
        yield from (ast.Call(node.func, node.args, rest) for rest in each_left_out(node.keywords))
    if isinstance(node, ast.Assign | ast.AugAssign):
        yield ast.Pass()
    yield from (operator() for operator in OPERATORS.get(type(node), ()))


def each_left_out(items):
    return [items[:index] + items[index + 1 :] for index in range(len(items))]


def mutated(node):
    """Yields once for each mutant, which the tree is until the next step."""
    for name, value in ast.iter_fields(node):
        if name in ("annotation", "returns", "decorator_list", "defaults"):
            continue
        children = value if isinstance(value, list) else [value]
        for index, child in enumerate(children):
            if not isinstance(child, ast.AST):
                continue
            for variant in variants(child):
                changed = [*children[:index], variant, *children[index + 1 :]]
                setattr(node, name, changed if isinstance(value, list) else variant)
                yield
            setattr(node, name, value)
            yield from mutated(child)


def functions(module):
    """Each function and method of a module, with its source."""
    for node in ast.parse(inspect.getsource(module)).body:
        is_class = isinstance(node, ast.ClassDef)
        owner, members = (getattr(module, node.name), node.body) if is_class else (module, [node])
        defined = (one for one in members if isinstance(one, ast.FunctionDef))
        for member in (one for one in defined if one.name not in LEFT_OUT):
            found = inspect.getattr_static(owner, member.name)
            yield getattr(found, "fget", None) or inspect.unwrap(found), member


def code_of(tree):
    module = ast.fix_missing_locations(ast.Module([copy.deepcopy(tree)], []))
    return next(filter(inspect.iscode, compile(module, "mutant", "exec").co_consts))


def changed_line(source, tree):
    lines = ast.unparse(ast.fix_missing_locations(tree)).splitlines()
    return next(new for old, new in zip_longest(source.splitlines(), lines) if new != old).strip()


def cases():
    for name, test in vars(test_judgement).items():
        if name.startswith("test_"):
            marks = getattr(test, "pytestmark", ())
            yield from (functools.partial(test, one) for mark in marks for one in mark.args[1])
            yield from [] if marks else [test]


def reached_by(test):
    reached = set()
    sys.setprofile(lambda frame, *_: reached.add(frame.f_code))
    test()
    sys.setprofile(None)
    return reached


def survives(tests):
    for test in tests:
        try:
            test()
        except Exception:
            tests.insert(0, tests.pop(tests.index(test)))  # It may well kill the next one too.
            return False
    return True


def main(names):
    reached = [(test, reached_by(test)) for test in cases()]
    total, survivors = 0, []
    for name in names:
        for function, tree in functions(importlib.import_module(f"gfxgate.results.{name}")):
            original, source = function.__code__, ast.unparse(tree)
            tests = [test for test, codes in reached if original in codes]
            for _ in mutated(tree):
                function.__code__, total = code_of(tree), total + 1
                if survives(tests):
                    survivors.append((function.__name__, changed_line(source, tree)))
            function.__code__ = original
    unexplained = 0
    for function, line in survivors:
        reasons = [
            why for (own, part), why in EXPLAINED.items() if own == function and part in line
        ]
        unexplained += not reasons
        print(f"{function}: {line}\n    {reasons[0] if reasons else 'NOT EXPLAINED'}")
    print(f"{total} mutants, {len(survivors)} survivors, {unexplained} not explained")
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or MODULES))
