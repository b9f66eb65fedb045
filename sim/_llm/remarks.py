"""What a reader must know beside the figures of a step."""

from collections.abc import Mapping

from .._result.result import Result
from .config import Config
from .serving import Serving


def notes(config: Config, serving: Serving, results: Mapping[str, Result]) -> list[str]:
    """`results` are those of the operators, by name."""
    found, longest = list(config.notes), config.sizes.max_position_embeddings
    if longest and serving.context > longest:
        found.append(f"context={serving.context} is beyond the model's max_position_embeddings of {longest}.")
    return found + _grouped({name: [d.message.splitlines()[0] for d in x.diagnostics] for name, x in results.items()})


def doubts(results: Mapping[str, Result]) -> list[str]:
    return _grouped({name: result.doubts for name, result in results.items()})


def _grouped(sentences: Mapping[str, list[str]]) -> list[str]:
    """Each once, after the names of the operators that it is about."""
    distinct = dict.fromkeys(text for own in sentences.values() for text in own)
    return [f"{', '.join(name for name in sentences if text in sentences[name])}: {text}" for text in distinct]


def left_out(config: Config, serving: Serving) -> list[str]:
    """Each of these would add time."""
    narrow = {serving.weight_dtype, serving.kv_dtype} & {"int8", "fp8"}
    chips = " (two all-reduces in each layer, one for the embedding, and gathering the logits)" * (serving.tp > 1)
    applies = {
        f"time between chips{chips}": True,
        "time on the host": True,
        "sampling": True,
        "picking the top experts, and uneven loads on them": config.sizes.expert_layers,
        "rounding activations to 8 bits": narrow,
    }
    return [text for text, holds in applies.items() if holds]
