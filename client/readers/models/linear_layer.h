#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/readers/problem_set.h"
#include "client/readers/read_options.h"

namespace gemmd {

// One kind of linear layer in a model, as one rank of a tensor-parallel group holds it.
struct LinearLayer {
  std::string name;
  int64_t n = 0;  // Output features.
  int64_t k = 0;  // Input features.
  int64_t count = 1;
  Layout layout = Layout::kTN;  // Of the forward pass: TN, or NN for weights stored [K,N].
  bool bias = false;
  Recipe recipe = {};
  // Each of the `count` is a stack of this many experts, and a token goes to some of them.
  int64_t experts = 1;
  int64_t experts_per_token = 1;
  ModelWay way = ModelWay::kTable;
  bool are_modules = false;  // Whether each expert is a linear layer of its own.
  // Where a stack's experts differ in format, it is a layer for each format, with so many of them.
  int64_t experts_in_format = 0;
  // Of the forward pass, if the stack is to be listed as one problem. See routed_layers.h.
  Grouping grouping = Grouping::kNone;
  std::optional<Activation> gate = std::nullopt;
};

Problem input_gradient_of(const LinearLayer& layer, int64_t tokens);
Problem weight_gradient_of(const LinearLayer& layer, int64_t tokens);

std::vector<int64_t> token_counts(const ReadOptions& options);

// Adds the layer's GEMMs at each token count: the forward pass, and in training both gradients.
// The calls are those of one pass through the model. Where gemmd has no kernels for its weights,
// the forward pass is kept apart from the problems to tune.
void add_layer(const LinearLayer& layer, const ReadOptions& options, ProblemSet& set);

}  // namespace gemmd
