"""Calls as the manual writes them, against the functions themselves."""

import inspect

import dualflow


def can_be_called(call):
    """Whether `name(a, b=1, *, c)` has the arguments' true names, and true places before the *."""
    name, _, arguments = call.removesuffix(")").partition("(")
    function = getattr(dualflow if name in dualflow.__all__ else dualflow.Run, name)
    true = {key: p for key, p in inspect.signature(function).parameters.items() if key != "self"}
    placed, named = (
        [part.partition("=")[0].strip() for part in parts.split(",") if part.strip()]
        for parts in arguments.partition("*")[::2]
    )
    by_place = [key for key, p in true.items() if p.kind is not p.KEYWORD_ONLY]
    return placed == by_place[: len(placed)] and set(named) <= set(true)
