"""A saved trace or export calls these ops by the schemas that they had then."""

import importlib

import pytest

torch = pytest.importorskip("torch")
importlib.import_module("gemmd.torch")

SCHEMAS = (
    "linear(Tensor x, Tensor weight, Tensor? bias, str on_miss, bool fuse=False,"
    " bool stored=False, bool is_gradient=False) -> Tensor",
    "weight_grad(Tensor a, Tensor b, bool with_sums, str on_miss, bool fuse=False, float alpha=1.)"
    " -> (Tensor, Tensor)",
    "dispatch(Tensor x, Tensor stack, Tensor? bias, Tensor ids, str on_miss) -> Tensor",
    "gated_dispatch(Tensor x, Tensor stack, Tensor? bias, Tensor ids, str activation, str on_miss,"
    " Tensor? weights=None) -> Tensor",
    "combine(Tensor rows, Tensor stack, Tensor? bias, Tensor ids, Tensor weights, str on_miss)"
    " -> Tensor",
    "packed(Tensor x, str form, Tensor data, Tensor? scale, Tensor? bias, Tensor? ids,"
    " bool transposed, str quantize_a, str on_miss, bool fuse=False) -> Tensor",
    "packed_experts(Tensor x, Tensor ids, Tensor weights, str form, str down_form,"
    " Tensor?[] arrays, str activation, str quantize_a, str on_miss) -> Tensor",
    "matmul(Tensor a, Tensor b, Tensor(a2!) out, Tensor? bias, Tensor(a4!)? bias_grad,"
    " Tensor? scale_a, Tensor? scale_b, Tensor? scale_out, Tensor(a8!)? amax,"
    " Tensor(a9!)? pre_activation, Tensor? gate, Tensor? gate_bias, Tensor? scale_gate,"
    " Tensor(a13!)? pre_gate, Tensor? residual, Tensor? b2, Tensor? b3, Tensor? bias2,"
    " Tensor? bias3, Tensor? ends, Tensor? ids, Tensor? routing_weights, str? out_dtype,"
    " float alpha, float beta, str? activation, bool fast_math, str? grouping, str? quantize_a,"
    " str on_miss, str forms) -> ()",
)


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.partition("(")[0])
def test_an_op_gains_only_optional_arguments_at_its_end(schema):
    present = getattr(torch.ops.gemmd, schema.partition("(")[0]).default._schema
    assert present.is_backward_compatible_with(torch._C.parse_schema(f"gemmd::{schema}"))
