#include "client/readers/models/packed_layer.h"

#include <algorithm>
#include <utility>

namespace gemmd {

Problem as_packed(const Recipe& recipe, Problem forward) {
  Problem& p = forward;
  p.layout = Layout::kTN;
  p.a_dtype = p.out_dtype = recipe.out;
  p.b_dtype = recipe.weights;
  const bool is_one_group = recipe.group_size >= p.k;
  // gemmd.pack leaves int8 with one scale for each row as it is.
  if (recipe.group_size == 0 || (recipe.weights == DType::kInt8 && is_one_group && !recipe.zeros)) {
    const bool has_blocks = recipe.scale == Scale::kBlock || recipe.scale == Scale::kMx;
    p.scale = has_blocks ? recipe.scale : Scale::kRow;
    p.quantize_a = recipe.quantize_a;
    return p;
  }
  p.group_size = recipe.group_size;
  p.group_dtype = recipe.group_dtype;
  p.zeros = recipe.zeros;
  p.act_order = recipe.act_order && !is_one_group;
  return p;
}

Problem packed_input_gradient(Problem forward) {
  Problem& p = forward;
  std::swap(p.n, p.k);
  p.layout = Layout::kNN;
  p.epilogue = Epilogue::kNone;
  p.quantize_a = Scale::kNone;
  if (p.scale == Scale::kRow || p.scale == Scale::kMx) {
    // These do not fit the transpose, so they are multiplied in first.
    p.b_dtype = p.a_dtype;
    p.scale = Scale::kNone;
  } else if (p.scale == Scale::kBlock && std::max(p.n, p.k) <= kScaleBlock) {
    p.scale = Scale::kTensor;
  }
  return p;
}

void add_packed_stack(const LinearLayer& stack, const std::set<Activation>& fused,
                      const ReadOptions& options, ProblemSet& set) {
  const auto add = [&](const Problem& problem, const char* suffix) {
    set.add(checked(problem), stack.count, stack.name + suffix, stack.way);
  };
  const bool is_down = stack.grouping == Grouping::kCombine;
  for (const int64_t tokens : token_counts(options)) {
    const Problem of_tokens = as_packed(stack.recipe, {.m = tokens,
                                                       .n = stack.n,
                                                       .k = stack.k,
                                                       .batch = stack.experts,
                                                       .grouping = Grouping::kDispatch,
                                                       .top_k = stack.experts_per_token,
                                                       .int64_indices = true});
    for (const Activation activation : fused) {
      Problem p = of_tokens;
      p.grouping = stack.grouping;
      p.epilogue = stack.bias ? Epilogue::kBias : Epilogue::kNone;
      p.routing_weights_dtype = DType::kF32;
      p.activation = is_down ? Activation::kNone : activation;
      p.gate = !is_down;
      p.gate_bias = p.gate && stack.bias;
      add(p, is_down ? "" : ":gated");
    }
    // Otherwise every product is a dispatch, and most take each choice for a token of its own.
    Problem of_choices = with_tokens(of_tokens, tokens * stack.experts_per_token);
    of_choices.top_k = 1;
    if (fused.empty() || options.train) {
      add(is_down ? of_choices : of_tokens, "");
    }
    if (options.train) {
      add(packed_input_gradient(of_choices), ":dgrad");
    }
  }
}

}  // namespace gemmd
