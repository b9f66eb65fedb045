"""A language model's sizes, under the names that a Hugging Face config.json gives them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _no_truth(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


_Size = Annotated[int, Field(gt=0, le=1 << 20), BeforeValidator(_no_truth)]
_Count = Annotated[int, Field(ge=0, le=1 << 20), BeforeValidator(_no_truth)]


class Architecture(BaseModel):
    """A decoder of pre-normed layers, each with rotary attention and a gated MLP or a mixture of them."""

    model_config = ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)

    vocab_size: _Size
    hidden_size: _Size
    intermediate_size: _Size
    num_hidden_layers: Annotated[_Size, Field(le=4096)]
    max_position_embeddings: int | None = None
    tie_word_embeddings: bool = False
    mlp_bias: bool = False
    norms_per_layer: _Size = 2

    num_attention_heads: _Size
    num_key_value_heads: _Size | None = None
    head_dim: _Size | None = None
    partial_rotary_factor: float = Field(1.0, gt=0, le=1)
    use_qk_norm: bool = False
    qkv_bias: bool = False
    attention_bias: bool = False
    attention_output_bias: bool = True  # whether `attention_bias` covers the output projection
    attn_logit_softcapping: float | None = None

    sliding_window: _Count | None = None
    use_sliding_window: bool = True
    max_window_layers: _Count = 0  # in spite of its name, the first layers, which have no window
    sliding_window_pattern: _Size | None = None  # every layer of this many has no window
    layer_types: tuple[Literal["full_attention", "sliding_attention"], ...] | None = None

    kv_lora_rank: _Size | None = None  # the latent width, which makes it MLA
    q_lora_rank: _Count | None = None
    qk_nope_head_dim: _Size = 128
    qk_rope_head_dim: _Size = 64
    v_head_dim: _Size = 128

    experts: _Count | None = None
    num_experts_per_tok: _Size | None = None
    moe_intermediate_size: _Size | None = None
    n_shared_experts: _Count | None = None
    shared_expert_intermediate_size: _Count | None = None
    shared_expert_gate: bool = False
    first_k_dense_replace: _Count = 0
    moe_layer_freq: _Size = 1
    decoder_sparse_step: _Size = 1
    mlp_only_layers: tuple[int, ...] | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        heads, layers = self.num_attention_heads, self.num_hidden_layers
        if heads % self.kv_heads:
            raise ValueError(f"num_key_value_heads ({self.kv_heads}) must divide num_attention_heads ({heads})")
        if not (self.head_dim or self.kv_lora_rank) and self.hidden_size % heads:
            raise ValueError(f"without head_dim, num_attention_heads ({heads}) must divide hidden_size")
        if self.layer_types is not None and len(self.layer_types) != layers:
            raise ValueError(f"layer_types has {len(self.layer_types)} entries, but num_hidden_layers is {layers}")
        if self.experts and not 0 < (self.num_experts_per_tok or 0) <= self.experts:
            raise ValueError(f"num_experts_per_tok must be given, and at most the {self.experts} experts")
        return self

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_width(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def shared_width(self) -> int:
        """The inner width of all shared experts, which work as one MLP."""
        return self.shared_expert_intermediate_size or (self.n_shared_experts or 0) * self.expert_width

    @property
    def expert_width(self) -> int:
        return self.moe_intermediate_size or self.intermediate_size

    @property
    def window_layers(self) -> int:
        if not (self.sliding_window and self.use_sliding_window):
            return 0
        if self.layer_types is not None:
            return self.layer_types.count("sliding_attention")
        if self.sliding_window_pattern:
            return self.num_hidden_layers - self.num_hidden_layers // self.sliding_window_pattern
        return max(self.num_hidden_layers - self.max_window_layers, 0)

    @property
    def expert_layers(self) -> int:
        dense = set(self.mlp_only_layers or ())
        return sum(
            layer not in dense and layer % self.moe_layer_freq == 0 and (layer + 1) % self.decoder_sparse_step == 0
            for layer in range(self.first_k_dense_replace, self.num_hidden_layers if self.experts else 0)
        )
