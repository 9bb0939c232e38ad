"""Whether a device matches a selector, as in the scheduler's dynamic-resource-allocation/cel."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ktop.kube.dra.cel_functions import Maybe, call, cost_of_matching
from ktop.kube.dra.cel_syntax import Call, CannotEvaluate, Expression, Field, Literal, Parsed, Variable, parse
from ktop.kube.dra.slices import Device, Properties

# For one selector on all the devices of a cluster. Anyone who may submit a job can write one.
_MOST_STEPS = 500_000
_Variables = Mapping[str, Any]


class Selector:
    """It is evaluated once for each kind of device that it can tell apart."""

    def __init__(self, text: str) -> None:
        self._parsed: Parsed | None = None
        with suppress(CannotEvaluate, RecursionError):
            self._parsed = parse(text)
        self._steps_left = _MOST_STEPS
        self._answers: dict[object, bool | None] = {}

    def matches(self, device: Device) -> bool | None:
        """None if ktop cannot tell."""
        if not self._parsed:
            return None
        expression, words = self._parsed
        attributes = tuple(each for each in device.attributes if each.name in words)
        capacity = tuple(each for each in device.capacity if each.name in words)
        kind = device.id.driver, device.is_shareable, attributes, capacity
        if kind not in self._answers:
            fields = {
                "driver": device.id.driver,
                "allowMultipleAllocations": device.is_shareable,
                "attributes": _by_domain(attributes),
                "capacity": _by_domain(capacity),
            }
            try:
                self._answers[kind] = self._truth(expression, {"device": fields})
            except (CannotEvaluate, RecursionError):
                self._answers[kind] = None
        return self._answers[kind]

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise CannotEvaluate

    def _truth(self, expression: Expression, variables: _Variables) -> bool:
        value = self._value(expression, variables)
        if not isinstance(value, bool):
            raise CannotEvaluate
        return value

    def _value(self, expression: Expression, variables: _Variables) -> Any:
        self._spend(1)
        match expression:
            case Literal(value):
                return value
            case Variable(name):
                return _field(variables, name)
            case Field(of, name, is_optional):
                parent = self._value(of, variables)
                if is_optional or isinstance(parent, Maybe):
                    return _optional_field(parent, name)
                return _field(parent, name)
            case Call("&&" | "||" as operator, operands):
                return self._logical(operands, variables, deciding=operator == "||")
            case Call("?:", (condition, if_true, if_false)):
                return self._value(if_true if self._truth(condition, variables) else if_false, variables)
            case Call("has", (Field(of, name),)):
                return _has(self._value(of, variables), name)
            case Call("bind", (Variable("cel"), Variable(name), bound, body)):
                return self._value(body, {**variables, name: self._value(bound, variables)})
        return self._called(expression, variables)

    def _called(self, expression: Call, variables: _Variables) -> Any:
        arguments = [self._value(argument, variables) for argument in expression.arguments]
        match expression, arguments:
            case Call("in", (Literal(str(key)), _)), [_, dict(fields)]:
                return _has(fields, key)
            case Call("in"), [_, list(items)]:
                self._spend(len(items))
            case Call("matches"), [_, str(pattern)]:
                self._spend(cost_of_matching(pattern))
        return call(expression.function, arguments)

    def _logical(self, operands: Sequence[Expression], variables: _Variables, deciding: bool) -> bool:
        """In CEL an operand that decides the result outweighs an error in any other, even an earlier one."""
        has_failed = False
        for operand in operands:
            try:
                if self._truth(operand, variables) is deciding:
                    return deciding
            except CannotEvaluate:
                has_failed = True
                self._spend(1)
        if has_failed:
            raise CannotEvaluate
        return not deciding


def _by_domain(properties: Properties) -> defaultdict[str, dict[str, Any]]:
    """A domain of which the device has nothing is empty, and no error."""
    domains = defaultdict[str, dict[str, Any]](dict)
    for domain, name, value in properties:
        domains[domain][name] = value
    return domains


def _has(fields: Any, name: str) -> bool:
    # The domains were made from only some of the properties, so which of them exist is not known.
    if not isinstance(fields, dict) or isinstance(fields, defaultdict):
        raise CannotEvaluate
    return name in fields


def _field(fields: Any, name: str) -> Any:
    if isinstance(fields, defaultdict) or _has(fields, name):
        return fields[name]
    raise CannotEvaluate


def _optional_field(parent: Any, name: str) -> Maybe:
    fields = parent.value if isinstance(parent, Maybe) else parent
    if fields is None:
        return Maybe()
    return Maybe(fields[name]) if isinstance(fields, defaultdict) or _has(fields, name) else Maybe()
