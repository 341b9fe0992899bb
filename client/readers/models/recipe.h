#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gemmd/problem.h"

namespace gemmd {

// The types and scales of a linear layer's GEMMs.
struct Recipe {
  DType activations = DType::kBF16;
  DType weights = DType::kBF16;
  DType gradients = DType::kBF16;
  DType out = DType::kBF16;
  Scale scale = Scale::kNone;
  // Set for weights that gemmd has no kernels for, such as HQQ's. No problem stands for them.
  std::string unsupported_format = {};
  int64_t weight_bits = 0;  // Of those and of packed ones, where that is known.
  // As in Problem. Beside FP8 activations, quantize_a asks for the layer in both forms.
  int64_t group_size = 0;
  std::optional<DType> group_dtype = std::nullopt;
  bool zeros = false;
  bool act_order = false;
  Scale quantize_a = Scale::kNone;
  // Beside FP8 activations, it asks for the layer under activations of type `out` too.
  bool also_upcast = false;

  auto operator<=>(const Recipe&) const = default;
};

// One type throughout. An FP8 type gets tensor scales and a bf16 output.
Recipe plain_recipe(DType dtype);

// e4m3 with this scale mode, between layers of type `out`. Under tensor scales the gradients are
// e5m2, as in Transformer Engine's hybrid format.
Recipe fp8_recipe(Scale scale, DType out);

// FP8 weights under 16-bit activations.
Recipe upcast_recipe(Scale scale, DType activations);

// Weights of int4, int8 or e2m1 between layers of type `dtype`. A group_size of 0 is a whole row.
Recipe packed_recipe(DType weights, int64_t group_size, DType dtype);

Recipe unsupported_recipe(std::string format, int64_t weight_bits = 0);

// A type, or one of fp8, fp8_row, fp8_block, mxfp8 and upcast. Throws an Error that lists them.
Recipe parse_recipe(std::string_view name);

}  // namespace gemmd
