"""Where the scalars that an instruction is given come from, as far as the program's text says."""

import math

from .._isa.instr import Source
from .._program.nodes import Assign, Call, Statement, Variable, calls, walk
from .._program.specialise import depends_on
from .._workload.protocol import ScalarTrail

# The scalar operations that can make a NaN or an infinity, by the likelier ones first, as a message calls them.
_RISKY = {"real_div": "div", "sqrt": "sqrt", "apply": "function", "mul": "mul", "sub": "sub", "add": "add"}


def scalar_trail(body: list[Statement], source: Source) -> ScalarTrail:
    own = (call for call in calls(body) if (call.op, call.location) == (source.op, source.location))
    given = [value for call in own for value in call.data]
    used = depends_on(body, (value for value in given if isinstance(value, Variable)))
    assigns = [node for node in walk(body) if isinstance(node, Assign) and node.target in used]
    numbers = (*given, *(operand for node in assigns for operand in node.operands))
    return ScalarTrail(
        reads={node.location for node in walk(body) if isinstance(node, Call) and node.result in used},
        spelled=[number for number in numbers if isinstance(number, float) and not math.isfinite(number)],
        steps=[(name, node.location) for op, name in _RISKY.items() for node in assigns[::-1] if node.op == op],
    )
