"""Parses the part of the Common Expression Language (CEL) that device selectors use."""

import re
from collections.abc import Callable
from typing import NamedTuple

# The API server refuses anything longer.
_LONGEST_EXPRESSION = 10 * 1024
_DEEPEST_NESTING = 32
_TOKEN = re.compile(
    r"""(?P<skipped>\s+|//[^\n]*)
    |(?P<raw>[rR](?:'[^'\n]*'|"[^"\n]*"))
    |(?P<string>'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")
    |(?P<number>-?\d{1,19})
    |(?P<name>[A-Za-z_]\w*)
    |(?P<symbol>&&|\|\||[<>=!]=|\.\?|\[\?|[<>!?:.,()\[\]])""",
    re.ASCII | re.VERBOSE,
)
_ESCAPES = {"\\": "\\", "'": "'", '"': '"', "n": "\n", "t": "\t"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")


class CannotEvaluate(Exception):
    """The expression is beyond what ktop implements, or it would be an error for the scheduler too."""


class Literal(NamedTuple):
    value: bool | int | str


class Variable(NamedTuple):
    name: str


class Field(NamedTuple):
    """Both `of.name` and `of["name"]`."""

    of: "Expression"
    name: str
    is_optional: bool = False


class Call(NamedTuple):
    """An operator, a list, or a function. The receiver of a method is its first argument."""

    function: str
    arguments: tuple["Expression", ...]


Expression = Literal | Variable | Field | Call


class _Token(NamedTuple):
    kind: str
    text: str


_END = _Token("end", "")


class Parsed(NamedTuple):
    expression: Expression
    words: frozenset[str]
    """Every name and string in it. It cannot read an attribute that is not among these."""


def parse(text: str) -> Parsed:
    if len(text) > _LONGEST_EXPRESSION:
        raise CannotEvaluate
    tokens = _tokens(text)
    words = frozenset(token.text for token in tokens if token.kind in ("name", "string"))
    return Parsed(_Parser(tokens).whole(), words)


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1] not in _ESCAPES:
        raise CannotEvaluate
    return _ESCAPES[escape[1]]


def _tokens(text: str) -> list[_Token]:
    tokens = []
    position = 0
    while position < len(text):
        if not (found := _TOKEN.match(text, position)):
            raise CannotEvaluate
        position = found.end()
        if found["raw"]:
            tokens.append(_Token("string", found[0][2:-1]))
        elif found["string"]:
            tokens.append(_Token("string", re.sub(r"\\(.)", _unescaped, found[0][1:-1])))
        elif not found["skipped"]:
            tokens.append(_Token(found.lastgroup or "", found[0]))
    return tokens


class _Parser:
    """Recursive descent, from the operator that binds least to the one that binds most."""

    def __init__(self, tokens: list[_Token]) -> None:
        self._left = [_END, *reversed(tokens)]
        self._depth = 0

    def whole(self) -> Expression:
        expression = self._expression()
        if self._left != [_END]:
            raise CannotEvaluate
        return expression

    def _accept(self, *texts: str) -> str:
        """Takes the next token if it is one of these."""
        token = self._left[-1]
        return self._left.pop().text if token.kind != "string" and token.text in texts else ""

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            raise CannotEvaluate

    def _take(self, kind: str) -> str:
        if self._left[-1].kind != kind:
            raise CannotEvaluate
        return self._left.pop().text

    def _expression(self) -> Expression:
        self._depth += 1
        if self._depth > _DEEPEST_NESTING:
            raise CannotEvaluate
        expression = self._chain("||", self._conjunction)
        if self._accept("?"):
            if_true = self._expression()
            self._expect(":")
            expression = Call("?:", (expression, if_true, self._expression()))
        self._depth -= 1
        return expression

    def _conjunction(self) -> Expression:
        return self._chain("&&", self._comparison)

    def _chain(self, operator: str, operand: Callable[[], Expression]) -> Expression:
        operands = [operand()]
        while self._accept(operator):
            operands.append(operand())
        return operands[0] if len(operands) == 1 else Call(operator, tuple(operands))

    def _comparison(self) -> Expression:
        left = self._negation()
        if operator := self._accept(*_COMPARISONS):
            return Call(operator, (left, self._negation()))
        return left

    def _negation(self) -> Expression:
        return Call("!", (self._member(),)) if self._accept("!") else self._member()

    def _member(self) -> Expression:
        expression = self._primary()
        for _ in range(_DEEPEST_NESTING):
            if bracket := self._accept("[", "[?"):
                expression = Field(expression, self._take("string"), is_optional=bracket == "[?")
                self._expect("]")
            elif dot := self._accept(".", ".?"):
                name = self._take("name")
                if dot == "." and self._accept("("):
                    expression = Call(name, (expression, *self._until(")")))
                else:
                    expression = Field(expression, name, is_optional=dot == ".?")
            else:
                return expression
        raise CannotEvaluate

    def _primary(self) -> Expression:
        if self._accept("("):
            inner = self._expression()
            self._expect(")")
            return inner
        if self._accept("["):
            return Call("[]", self._until("]"))
        if truth := self._accept("true", "false"):
            return Literal(truth == "true")
        if self._left[-1].kind == "number":
            return Literal(int(self._take("number")))
        if self._left[-1].kind == "string":
            return Literal(self._take("string"))
        name = self._take("name")
        return Call(name, self._until(")")) if self._accept("(") else Variable(name)

    def _until(self, closing: str) -> tuple[Expression, ...]:
        expressions = []
        while not self._accept(closing):
            expressions.append(self._expression())
            if not self._accept(","):
                self._expect(closing)
                break
        return tuple(expressions)
