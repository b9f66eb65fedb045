"""The launches that one chip makes in a step, with the weights and the cache that each holds. Nothing is simulated."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..modelling import ceil_div
from .architecture import Architecture
from .serving import Serving

_COPY_TILE_BYTES = 64 << 10
_NARROW = {"int8": "int8", "fp8": "e4m3"}  # as the models spell them
_SCALE_BYTES = 4


@dataclass(frozen=True)
class Launch:
    """`count` launches of a shipped model. The other figures are for one of them."""

    name: str
    model: str
    keys: dict[str, Any]
    count: int = 1
    parameters: int = 0  # that the chip holds for it
    active_parameters: int = 0  # that one token meets
    weight_bytes: int = 0
    cache_bytes: int = 0
    read_bytes: int = 0  # of those weights and that cache


class Routing(NamedTuple):
    """What one chip's experts get in a layer."""

    held: int
    touched: int
    rows: int  # pairs of a token and an expert

    @classmethod
    def of(cls, sizes: Architecture, serving: Serving) -> "Routing":
        """The expected figures, if each token picks its experts evenly and by itself."""
        experts, picks = sizes.experts or 1, sizes.num_experts_per_tok or 1
        held, missed = experts // serving.ep, (1 - picks / experts) ** serving.tokens
        rows = ceil_div(serving.tokens * picks, serving.ep)
        return cls(held, max(round(held * (1 - missed)), ceil_div(picks, serving.ep)), rows)

    @property
    def tokens_each(self) -> int:
        return ceil_div(self.rows, self.touched)


def launches(sizes: Architecture, serving: Serving) -> list[Launch]:
    """In the order of their first use."""
    return list(_Chip(sizes, serving).step())


def _times(count: int, each: Iterable[Launch]) -> Iterator[Launch]:
    return (replace(launch, count=launch.count * count) for launch in (each if count else ()))


def _size_bytes(dtype: str | None) -> int:
    return 1 if dtype in _NARROW else 2


class _Chip:
    def __init__(self, sizes: Architecture, serving: Serving) -> None:
        self.sizes, self.serving = sizes, serving
        self.tokens, self.hidden, self.dtype = serving.tokens, sizes.hidden_size, serving.dtype
        self.heads = sizes.num_attention_heads // serving.tp

    def step(self) -> Iterator[Launch]:
        sizes, serving, layers = self.sizes, self.serving, self.sizes.num_hidden_layers
        vocabulary = ceil_div(sizes.vocab_size, serving.tp)
        table = 0 if sizes.tie_word_embeddings else vocabulary * self.hidden
        lookup = self.copy("embedding", self.tokens, self.hidden, self.dtype)
        yield replace(lookup, parameters=table, weight_bytes=2 * table)
        yield from _times(sizes.norms_per_layer * layers + 1, [self.norm("norm", self.tokens, self.hidden)])
        yield from _times(layers, self.latent_attention(sizes.kv_lora_rank)) if sizes.kv_lora_rank else self.attention()
        yield from _times(2 * layers, [self.rowwise("residual add", "add", self.tokens, self.hidden)])
        yield from _times(layers - sizes.expert_layers, self.mlp("MLP", sizes.intermediate_size))
        yield from _times(sizes.expert_layers, self.experts())
        sampled = serving.batch if serving.phase == "prefill" else self.tokens
        yield self.product("LM head", sampled, self.hidden, vocabulary, wide=True)

    def attention(self) -> Iterator[Launch]:
        """Of all layers, since only some may have a window."""
        sizes, serving, tokens, heads = self.sizes, self.serving, self.tokens, self.heads
        layers, width, kv_heads = sizes.num_hidden_layers, sizes.head_width, max(sizes.kv_heads // serving.tp, 1)
        bias = sizes.qkv_bias or sizes.attention_bias
        before = [self.product("QKV projection", tokens, self.hidden, (heads + 2 * kv_heads) * width, bias=bias)]
        if sizes.use_qk_norm:
            before += [self.norm("Q norm", tokens * heads, width), self.norm("K norm", tokens * kv_heads, width)]
        before.append(self.rope(heads + kv_heads, int(width * sizes.partial_rotary_factor)))
        yield from _times(layers, [*before, self.copy("cache write", tokens, 2 * kv_heads * width, serving.kv_dtype)])

        window = sizes.sliding_window or serving.context
        windowed = sizes.window_layers if window < serving.context else 0
        keys: dict[str, Any] = {"H": heads, "Hkv": kv_heads, "D": width}
        keys |= {"softcap": sizes.attn_logit_softcapping} if sizes.attn_logit_softcapping else {}
        whole = self.over_cache("attention", "flash_attention", keys, serving.context, 2 * kv_heads * width)
        yield from _times(layers - windowed, [whole])
        keys |= {"window": window} if serving.queries > 1 else {}
        seen = min(window + serving.queries - 1, serving.context)
        recent = self.over_cache("window attention", "flash_attention", keys, seen, 2 * kv_heads * width)
        yield from _times(windowed, [recent])
        yield from _times(layers, [self.output_projection(width)])

    def latent_attention(self, latent: int) -> Iterator[Launch]:
        """Of one layer."""
        sizes, serving, tokens, heads = self.sizes, self.serving, self.tokens, self.heads
        plain, rotary, values = sizes.qk_nope_head_dim, sizes.qk_rope_head_dim, sizes.v_head_dim
        queries, cached = heads * (plain + rotary), latent + rotary
        yield self.product("Q and KV down", tokens, self.hidden, (sizes.q_lora_rank or queries) + cached)
        if sizes.q_lora_rank:
            yield self.norm("Q norm", tokens, sizes.q_lora_rank)
            yield self.product("Q up", tokens, sizes.q_lora_rank, queries)
        yield self.norm("KV norm", tokens, latent)
        yield self.rope(heads + 1, rotary)
        yield self.copy("cache write", tokens, cached, serving.kv_dtype)
        if serving.phase == "decode":
            yield self.product("K up, absorbed", tokens, plain, latent, batch=heads, wide=True)
            yield self.over_cache("attention", "mla", {"H": heads, "D": latent, "Dr": rotary}, serving.context, cached)
            yield self.product("V up, absorbed", tokens, latent, values, batch=heads, wide=True)
        else:
            yield self.product("KV up", serving.batch * serving.context, latent, heads * (plain + values), wide=True)
            keys = {"H": heads, "D": plain + rotary, "Dv": values}
            expanded = self.over_cache("attention", "flash_attention", keys, serving.context, cached)
            yield replace(expanded, keys=self.sequences(serving.context) | keys | {"dtype": self.dtype})
        yield self.output_projection(values)

    def output_projection(self, width: int) -> Launch:
        bias = self.sizes.attention_bias and self.sizes.attention_output_bias
        return self.product("output projection", self.tokens, self.heads * width, self.hidden, bias=bias)

    def mlp(self, name: str, whole_width: int) -> Iterator[Launch]:
        width, bias = ceil_div(whole_width, self.serving.tp), self.sizes.mlp_bias
        yield self.product(f"{name} gate and up", self.tokens, self.hidden, 2 * width, bias=bias)
        yield self.rowwise(f"{name} SwiGLU", "swiglu", self.tokens, 2 * width)
        yield self.product(f"{name} down", self.tokens, width, self.hidden, bias=bias)

    def experts(self) -> Iterator[Launch]:
        sizes, tokens, hidden, routing = self.sizes, self.tokens, self.hidden, Routing.of(self.sizes, self.serving)
        width, experts = ceil_div(sizes.expert_width, self.serving.tp // self.serving.ep), sizes.experts or 1

        def grouped(name: str, k: int, n: int) -> Launch:
            one = self.product(name, routing.tokens_each, k, n)
            return replace(
                one,
                keys=one.keys | {"batch": routing.touched},
                parameters=one.parameters * routing.held,
                active_parameters=one.parameters * (sizes.num_experts_per_tok or 1),
                weight_bytes=one.weight_bytes * routing.held,
                read_bytes=one.read_bytes * routing.touched,
            )

        yield self.product("router", tokens, hidden, experts + sizes.shared_expert_gate, wide=True)
        yield self.rowwise("router softmax", "softmax", tokens, experts)
        yield self.copy("dispatch", routing.rows, hidden, self.dtype)
        yield grouped("experts gate and up", hidden, 2 * width)
        yield self.rowwise("experts SwiGLU", "swiglu", routing.rows, 2 * width)
        yield grouped("experts down", width, hidden)
        # Like the weighted sum that it stands for, an add of two halves reads each row once.
        yield self.rowwise("combine", "add", ceil_div(routing.rows, 2), hidden)
        if sizes.shared_width:
            yield from self.mlp("shared", sizes.shared_width)
            yield self.rowwise("shared add", "add", tokens, hidden)

    def product(
        self, name: str, m: int, k: int, n: int, *, batch: int = 1, bias: bool = False, wide: bool = False
    ) -> Launch:
        """By weights [k, n]. `wide` ones stay in 16 bits when the others are quantised."""
        keys: dict[str, Any] = {"M": m, "N": n, "K": k, "dtype": self.dtype} | ({"batch": batch} if batch > 1 else {})
        parameters = batch * (k + bias) * n
        size_bytes = 2 * parameters
        if not wide and (narrow := _NARROW.get(self.serving.weight_dtype or "")):
            keys |= {"dtype": narrow, "out": self.dtype, "scales": "token"}
            size_bytes = batch * (k + 2 * bias + _SCALE_BYTES) * n
        return Launch(name, "matmul", keys, 1, parameters, parameters, size_bytes, read_bytes=size_bytes)

    def rowwise(self, name: str, model: str, rows: int, cols: int) -> Launch:
        return Launch(name, model, {"rows": rows, "cols": cols, "dtype": self.dtype})

    def norm(self, name: str, rows: int, cols: int) -> Launch:
        launch = self.rowwise(name, "rms_norm", rows, cols)
        return replace(launch, parameters=cols, active_parameters=cols, weight_bytes=2 * cols)

    def rope(self, heads: int, width: int) -> Launch:
        return Launch("RoPE", "rope", {"rows": self.tokens, "H": heads, "D": width, "dtype": self.dtype})

    def copy(self, name: str, rows: int, cols: int, dtype: str | None) -> Launch:
        """The model's own tile is one for measuring loads, and would take a short row in several turns."""
        tile = _COPY_TILE_BYTES // _size_bytes(dtype)
        keys = {"rows": rows, "cols": cols, "dtype": _NARROW.get(dtype or "", dtype), "store": 1}
        keys |= {"tile_rows": min(max(tile // cols, 1), 64), "tile_cols": min(cols, tile)}
        return Launch(name, "copy", keys)

    def sequences(self, length: int) -> dict[str, Any]:
        queries = self.serving.queries
        return {"B": self.serving.batch, "Sq": queries, "Skv": length} | ({"causal": 1} if queries > 1 else {})

    def over_cache(self, name: str, model: str, keys: dict[str, Any], length: int, width: int) -> Launch:
        """Attention over `length` tokens of each sequence, each with `width` elements in the cache."""
        serving, page = self.serving, self.serving.page
        # The cube multiplies an fp8 cache as it is, so Q must be fp8 too.
        types = {"int8": {"kv_dtype": "int8"}, "fp8": {"dtype": "e4m3"}}.get(serving.kv_dtype or "", {})
        keys = self.sequences(length) | keys | {"dtype": self.dtype} | types | ({"page": page} if page else {})
        token_bytes = serving.batch * width * _size_bytes(serving.kv_dtype)
        held = ceil_div(length, page or 1) * (page or 1)
        return Launch(name, model, keys, cache_bytes=held * token_bytes, read_bytes=length * token_bytes)
