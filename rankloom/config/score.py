"""The score formula: arithmetic over tasks and number features. Parsed, never executed."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from rankloom.errors import suggestion

MAX_FORMULA_LENGTH = 2000
MAX_FORMULA_DEPTH = 200
FUNCTIONS = {"log": 1, "log1p": 1, "exp": 1, "sqrt": 1, "abs": 1, "sigmoid": 1, "min": 2, "max": 2}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_LARGEST_FLOAT32 = 3.4e38

Value = TypeVar("Value")


@dataclass(frozen=True)
class Operation:
    operation: str
    arguments: tuple["Formula", ...]


Formula = Operation | str | float


def parse_formula(text: str) -> Formula:
    if len(text) > MAX_FORMULA_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_FORMULA_LENGTH} characters")
    try:
        # Python's ^ binds more loosely than *, which is not what a formula means by it.
        tree = ast.parse(" ".join(text.replace("^", "**").split()), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(f"{text!r} is not an arithmetic formula") from None
    return _convert(tree.body, depth=0)


def _convert(node: ast.expr, depth: int) -> Formula:
    if depth > MAX_FORMULA_DEPTH:
        raise ValueError(f"is nested deeper than the limit of {MAX_FORMULA_DEPTH}")

    def call(operation: str, *arguments: ast.expr) -> Operation:
        return Operation(operation, tuple(_convert(argument, depth + 1) for argument in arguments))

    match node:
        case ast.Name(name):
            return name
        case ast.Constant(int() | float() as number) if abs(number) < _LARGEST_FLOAT32:
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            return call("-", ast.Constant(0), operand)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return call(_OPERATORS[type(operator)], left, right)
        case ast.Call(ast.Name(name), arguments, []) if FUNCTIONS.get(name) == len(arguments):
            return call(name, *arguments)
        case ast.Call(ast.Name(name)) if name not in FUNCTIONS:
            raise ValueError(f"unknown function {name!r}.{suggestion(name, FUNCTIONS)}")
    raise ValueError(
        f"{ast.unparse(node)!r} is not allowed: use numbers, names, + - * / ^ and "
        + ", ".join(FUNCTIONS)
    )


def formula_names(formula: Formula) -> set[str]:
    if isinstance(formula, Operation):
        return set().union(*map(formula_names, formula.arguments))
    return {formula} if isinstance(formula, str) else set()


def evaluate_formula(
    formula: Formula,
    values: Mapping[str, Value],
    operations: Mapping[str, Callable[..., Value]],
) -> Value | float:
    if isinstance(formula, Operation):
        arguments = (evaluate_formula(part, values, operations) for part in formula.arguments)
        return operations[formula.operation](*arguments)
    return values[formula] if isinstance(formula, str) else formula
