"""Gathers the fields and rules of all scenario types, for `Scenario` and `RunSpec` to take over."""

import inspect
from typing import Any

from pydantic.alias_generators import to_camel

from kueuebench.api.base import Rule
from kueuebench.api.scenario_fields import BY_LIST_TYPE, Fields
from kueuebench.api.scenario_type import RunRule, scenario_types


def _users() -> dict[type[Fields], list[str]]:
    """Each class of fields, with the types that have it themselves or through a base."""
    users: dict[type[Fields], list[str]] = {}
    for name, scenario_type in scenario_types().items():
        for declaring in reversed(scenario_type.fields.__mro__):
            if issubclass(declaring, Fields):
                users.setdefault(declaring, []).append(name)
    return users


def _declared_by(declaring: type[Fields]) -> list[str]:
    return [name for name in declaring.model_fields if name in inspect.get_annotations(declaring)]


def fields() -> dict[str, Any]:
    """In the form that pydantic's `create_model` takes."""
    found: dict[str, Any] = {}
    for declaring in _users():
        for name in _declared_by(declaring):
            if name in found:
                raise TypeError(f"two scenario types declare {name}; declare it once, in a base class of both")
            field = declaring.model_fields[name]
            found[name] = (field.annotation, field)
    return found


def _only_for(attribute: str, types: list[str], *, false_is_absent: bool) -> Rule:
    field = to_camel(attribute)
    absent = f"!has(self.{field})"
    if false_is_absent:
        absent += f" || !self.{field}"

    def holds(scenario: Any) -> bool:
        value = getattr(scenario, attribute)
        return value is None or (false_is_absent and not value) or scenario.type in types

    message = f"{field} applies only to type {', '.join(types)}; remove it or change the type"
    return Rule(f"{absent} || self.type in {types}", holds, message)


def _within(types: list[str], rule: Rule) -> Rule:
    if rule.cel == BY_LIST_TYPE:
        return rule
    return Rule(
        f"!(self.type in {types}) || ({rule.cel})",
        lambda scenario: scenario.type not in types or rule.holds(scenario),
        rule.message,
    )


def scenario_rules() -> list[Rule]:
    """That each field is for its types only, and then the types' own rules."""
    only_for, own = [], []
    for declaring, types in _users().items():
        for name in _declared_by(declaring):
            only_for.append(_only_for(name, types, false_is_absent=name in declaring.false_is_absent))
        own += [_within(types, rule) for rule in vars(declaring).get("rules", ())]
    return only_for + own


def _for_each_scenario(type_name: str, rule: RunRule) -> Rule:
    return Rule(
        f"!has(self.scenarios) || self.scenarios.all(s, s.type != '{type_name}' || ({rule.cel}))",
        lambda run: all(scenario.type != type_name or rule.holds(run, scenario) for scenario in run.scenarios or []),
        rule.message,
    )


def run_rules() -> list[Rule]:
    return [_for_each_scenario(name, rule) for name, entry in scenario_types().items() for rule in entry.run_rules]
