"""Scalars as linear forms: a constant plus multiples of other variables."""

from collections import defaultdict

from .nodes import Assign, Scalar, Variable

Terms = dict[Variable | None, float]  # None holds the constant; no weight is zero
_MOST_TERMS = 16


class LinearForms:
    """What is known of each variable after the assignments shown so far, which run one after another."""

    def __init__(self) -> None:
        self._forms: dict[Variable, Terms] = {}
        self._mentioned_by: defaultdict[Variable | None, list[Variable]] = defaultdict(list)

    def of(self, scalar: Scalar) -> Terms:
        if isinstance(scalar, Variable):
            return self._forms.get(scalar, {scalar: 1})
        return {None: scalar} if scalar else {}

    def learn(self, assign: Assign) -> None:
        target, terms = assign.target, self._result(assign)
        for stale in (target, *self._mentioned_by.pop(target, ())):
            self._forms.pop(stale, None)
        if terms is not None and target not in terms and len(terms) <= _MOST_TERMS:
            self._forms[target] = terms
            for variable in terms:
                self._mentioned_by[variable].append(target)

    def _result(self, assign: Assign) -> Terms | None:
        if assign.op == "copy":
            return self.of(assign.operands[0])
        if assign.op in ("add", "sub"):
            return _combined(*map(self.of, assign.operands), factor=1 if assign.op == "add" else -1)
        if assign.op == "mul":
            variable, factor = sorted(assign.operands, key=lambda operand: not isinstance(operand, Variable))
            if not isinstance(factor, Variable):
                return _combined({}, self.of(variable), factor=factor)
        return None


def _combined(a: Terms, b: Terms, *, factor: float) -> Terms:
    terms = {key: a.get(key, 0) + factor * b.get(key, 0) for key in a | b}
    return {key: weight for key, weight in terms.items() if weight}
