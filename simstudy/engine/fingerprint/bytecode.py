"""What a function's loaded code does and refers to, free of comments, line numbers and local names."""

import dis
import inspect
import re
import sys
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

_LOADS_GLOBAL = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_LOADS_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD"}
_NAMES_VARIABLE = {*dis.haslocal, *dis.hasfree}
# The last two come in the alphabetical order of the variables, which the instructions that use them show
# anyway.
_SKIPPED = {"NOP", "EXTENDED_ARG", "MAKE_CELL", "LOAD_CLOSURE"}


class Import(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]


@dataclass
class Reading:
    """In ``lines`` a variable, a reference or an import stands for itself by a number.

    ``references`` are global names, each with the attributes taken straight from it: ``np.linalg.qr``.
    ``variables`` has the names of the variables, and ``free`` those of the closure, in order of first use.
    ``strings`` has all constant text, with the names of keyword arguments.
    """

    lines: list[str] = field(default_factory=list)
    references: list[tuple[str, ...]] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    free: list[str] = field(default_factory=list)
    strings: list[str] = field(default_factory=list)
    makes_sets: bool = False


@lru_cache(maxsize=4096)
def read_code(code: CodeType) -> Reading:
    """The result is shared, and must not be changed."""
    reading, numbers = Reading(), dict[str, int]()
    _read(code, reading, numbers)
    reading.free = sorted(code.co_freevars, key=lambda name: numbers.get(name, -1))
    return reading


def _read(code: CodeType, reading: Reading, outer: dict[str, int]) -> None:
    """``outer`` has the numbers of the variables of the enclosing code."""
    own: dict[str, int] = {}

    def number(name: str) -> int:
        scope = outer if name in code.co_freevars else own
        if name not in scope:
            scope[name] = len(reading.variables)
            reading.variables.append(name)
        return scope[name]

    starred = [bool(code.co_flags & flag) for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)]
    arity = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, starred)
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + sum(starred)]
    reading.arguments += arguments
    instructions, handlers = _instructions_and_handlers(code)
    reading.lines.append(repr((arity, [number(name) for name in arguments], handlers)))
    position = 0
    while position < len(instructions):
        instruction = instructions[position]
        name, argument = instruction.opname, instruction.argval
        position += 1
        if name == "KW_NAMES":  # Python 3.11 does not resolve this one
            argument = code.co_consts[instruction.arg or 0]
        if instruction.opcode in _NAMES_VARIABLE:
            argument = [
                number(variable) for variable in (argument if isinstance(argument, tuple) else [argument])
            ]
        elif name in _LOADS_GLOBAL:
            chain = [argument]
            while position < len(instructions) and _continues_chain(instructions[position]):
                chain.append(instructions[position].argval)
                position += 1
            argument = _position_in(reading.references, tuple(chain))
        elif name == "IMPORT_NAME":
            level, names = (instructions[position - back].argval for back in (3, 2))
            argument = _position_in(reading.imports, Import(argument, level, names or ()))
        elif isinstance(argument, CodeType):
            shared = {variable: number(variable) for variable in read_code(argument).free}
            _read(argument, reading, shared)
            argument = "end of inner code"
        elif name in ("LOAD_CONST", "KW_NAMES"):
            reading.strings += _strings_in(argument)
        elif name == "STORE_NAME" and argument in ("__firstlineno__", "__doc__"):  # in a class body
            reading.lines.pop()
        is_iterated = position < len(instructions) and instructions[position].opname == "GET_ITER"
        reading.makes_sets |= name == "BUILD_SET" or (isinstance(argument, frozenset) and is_iterated)
        reading.lines.append(f"{name} {_constant(argument)}")


def _instructions_and_handlers(code: CodeType) -> tuple[list[dis.Instruction], Any]:
    """From Python 3.13 two loads or stores on one line become one instruction, so wrapping the line would be
    an edit. Such pairs are taken apart, and places are counted in instructions instead of bytes."""
    bytecode: Any = dis.Bytecode(code)
    kept = [instruction for instruction in bytecode if instruction.opname not in _SKIPPED]
    if sys.version_info < (3, 13):
        return kept, code.co_exceptiontable
    single = _without_closure_loads([part for instruction in kept for part in _taken_apart(instruction)])
    offsets = [instruction.offset for instruction in single]
    for position, instruction in enumerate(single):
        if instruction.opcode in dis.hasjrel:
            single[position] = instruction._replace(argval=bisect_left(offsets, instruction.argval))
    handlers = [
        ([bisect_left(offsets, place) for place in (entry.start, entry.end, entry.target)], *entry[3:])
        for entry in bytecode.exception_entries
    ]
    return single, handlers


def _taken_apart(instruction: dis.Instruction) -> list[dis.Instruction]:
    name = instruction.opname.replace("_BORROW", "")  # which only spares a count of references
    if pair := re.fullmatch(r"(LOAD_FAST|STORE_FAST)_(LOAD_FAST|STORE_FAST)", name):
        halves = zip(pair.groups(), instruction.argval, strict=True)
        return [instruction._replace(opname=half, argval=variable) for half, variable in halves]
    return [instruction._replace(opname=name)]


def _without_closure_loads(instructions: list[dis.Instruction]) -> list[dis.Instruction]:
    """From Python 3.13 a LOAD_CLOSURE is a LOAD_FAST, known only by the tuple and the code that follow it."""
    kept: list[dis.Instruction] = []
    for instruction in instructions:
        inner = instruction.argval
        if isinstance(inner, CodeType) and inner.co_freevars and kept[-1].opname == "BUILD_TUPLE":
            del kept[-1 - len(inner.co_freevars) : -1]
        kept.append(instruction)
    return kept


def _continues_chain(instruction: dis.Instruction) -> bool:
    """In ``(a if test else b).size`` the attribute is not only b's."""
    return instruction.opname in _LOADS_ATTRIBUTE and not instruction.is_jump_target


def _position_in(known: list[Any], entry: Any) -> int:
    if entry not in known:
        known.append(entry)
    return known.index(entry)


def _strings_in(constant: Any) -> list[str]:
    if isinstance(constant, tuple | frozenset):
        return [text for entry in constant for text in _strings_in(entry)]
    return [constant] if isinstance(constant, str) else []


def _constant(value: Any) -> str:
    """A set's order changes from process to process."""
    return repr(sorted(map(repr, value))) if isinstance(value, frozenset) else repr(value)
