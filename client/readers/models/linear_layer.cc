#include "client/readers/models/linear_layer.h"

#include <algorithm>

#include "client/readers/models/packed_layer.h"
#include "client/readers/models/routed_layers.h"
#include "kernels/core/fail.h"
#include "kernels/core/formats.h"
#include "kernels/core/rounding.h"
#include "kernels/core/token_ladder.h"

namespace gemmd {
namespace {

Problem forward_of(const LinearLayer& layer, int64_t tokens) {
  const Recipe& recipe = layer.recipe;
  return {.m = tokens,
          .n = layer.n,
          .k = layer.k,
          .layout = layer.layout,
          .a_dtype = recipe.activations,
          .b_dtype = recipe.weights,
          .out_dtype = recipe.out,
          .scale = recipe.scale,
          .epilogue = layer.bias ? Epilogue::kBias : Epilogue::kNone};
}

// The scales of upcast weights do not run along the gradients' K, so those GEMMs stay 16-bit.
Recipe backward_recipe(const Recipe& recipe) {
  return is_fp8(recipe.activations) ? recipe : plain_recipe(recipe.activations);
}

}  // namespace

Problem input_gradient_of(const LinearLayer& layer, int64_t tokens) {
  const Recipe recipe = backward_recipe(layer.recipe);
  return {.m = tokens,
          .n = layer.k,
          .k = layer.n,
          .layout = layer.layout == Layout::kTN ? Layout::kNN : Layout::kTN,
          .a_dtype = recipe.gradients,
          .b_dtype = recipe.weights,
          .out_dtype = recipe.out,
          .scale = recipe.scale};
}

// bgradb sums A. For weights stored [K,N], A is the layer's input, so the bias gradient cannot
// fuse.
Problem weight_gradient_of(const LinearLayer& layer, int64_t tokens) {
  const Recipe recipe = backward_recipe(layer.recipe);
  Problem problem{.m = layer.n,
                  .n = layer.k,
                  .k = tokens,
                  .layout = Layout::kNT,
                  .a_dtype = recipe.gradients,
                  .b_dtype = recipe.activations,
                  .out_dtype = recipe.out,
                  .scale = recipe.scale};
  if (layer.layout == Layout::kNN) {
    std::swap(problem.m, problem.n);
    std::swap(problem.a_dtype, problem.b_dtype);
  } else if (layer.bias) {
    problem.epilogue = Epilogue::kBgradb;
  }
  return problem;
}

std::vector<int64_t> token_counts(const ReadOptions& options) {
  std::vector<int64_t> counts = options.tokens;
  if (!counts.empty() && !options.max_tokens) {
    return counts;
  }
  const int64_t top = rung_for(options.max_tokens.value_or(kTopRungTokens));
  for (int64_t rung = 0; rung < top;) {
    rung = rung_for(rung + 1);
    if (std::ranges::find(counts, rung) == counts.end()) {
      counts.push_back(rung);
    }
  }
  return counts;
}

void add_layer(const LinearLayer& layer, const ReadOptions& options, ProblemSet& set) {
  // Some packings hide their sizes.
  if (!layer.recipe.unsupported_format.empty() && std::min(layer.n, layer.k) < 1) {
    return;
  }
  if (std::min({layer.n, layer.k, layer.experts, layer.experts_per_token}) < 1 ||
      std::max({layer.count, layer.experts, layer.experts_per_token}) > kMaxDimension) {
    reject("layer {} comes to {} outputs, {} inputs and {} of {} experts; check the sizes",
           layer.name, layer.n, layer.k, layer.experts_per_token, layer.experts);
  }
  for (const int64_t model_tokens : token_counts(options)) {
    const bool is_whole = layer.grouping != Grouping::kNone;
    const int64_t routed = model_tokens * (is_whole ? 1 : layer.experts_per_token);
    const int64_t busy_experts = std::clamp<int64_t>(routed, 1, is_whole ? 1 : layer.experts);
    const int64_t tokens = ceil_div(routed, busy_experts);
    const int64_t calls =
        layer.count * (layer.experts_in_format == 0
                           ? busy_experts
                           : ceil_div(busy_experts * layer.experts_in_format, layer.experts));
    const auto add = [&](Problem problem, std::string_view suffix) {
      problem = is_whole ? as_routed(layer, problem, suffix) : problem;
      problem.fast_math = options.fields.contains("fast_math");
      set.add(checked(problem), calls, layer.name + std::string(suffix), layer.way);
    };
    if (const std::string& format = layer.recipe.unsupported_format; !format.empty()) {
      set.add_without_kernel(checked(forward_of(layer, tokens)), format, calls, layer.name,
                             layer.way);
      continue;
    }
    if (is_loaded_packed(layer.recipe) && !is_whole && !is_routed(layer)) {
      const Problem forward = as_packed(layer.recipe, forward_of(layer, tokens));
      add(forward, "");
      if (options.train) {
        add(packed_input_gradient(forward), ":dgrad");
      }
    }
    if (layer.recipe.group_size != 0) {
      continue;
    }
    add(forward_of(layer, tokens), "");
    if (options.train && is_whole) {
      add(forward_of(layer, tokens), ":sorted");
    }
    if (options.train) {
      add(input_gradient_of(layer, tokens), ":dgrad");
      add(weight_gradient_of(layer, tokens), ":wgrad");
    }
  }
}

}  // namespace gemmd
