#pragma once

#include <set>

#include "client/readers/models/linear_layer.h"

// The products of a quantised layer, as gemmd.torch.from_pretrained makes them.

namespace gemmd {

// Whether it loads such a layer in another form than the recipe's own types.
inline bool is_loaded_packed(const Recipe& recipe) {
  return recipe.group_size != 0 || recipe.quantize_a != Scale::kNone || recipe.also_upcast;
}

// Takes a forward product with its sizes, and gives it the types of the loaded layer.
Problem as_packed(const Recipe& recipe, Problem forward);

// Takes what as_packed() gives, without a gate. Such weights get no gradient of their own.
Problem packed_input_gradient(Problem forward);

// Adds the grouped problems of a stack that has its grouping, and of a gate and up one half's size.
// With `fused`, inference takes two calls, under one of these activations.
void add_packed_stack(const LinearLayer& stack, const std::set<Activation>& fused,
                      const ReadOptions& options, ProblemSet& set);

}  // namespace gemmd
