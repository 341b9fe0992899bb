#include "client/readers/models/routed_layers.h"

#include <algorithm>
#include <utility>

#include "client/readers/models/expert_stacks.h"
#include "client/readers/models/fused_layers.h"
#include "client/readers/models/module_path.h"
#include "client/readers/models/packed_layer.h"
#include "client/readers/words.h"
#include "kernels/core/fail.h"
#include "kernels/core/stated_limits.h"

namespace gemmd {
namespace {

constexpr std::string_view kWithBothHalves = "gate_up_proj gate_up w13 input_linear";
constexpr std::string_view kHalves = "gate_proj up_proj w1 w3";

bool has_name_in(const LinearLayer& layer, std::string_view names) {
  return std::ranges::count(split_words(names, " "), last_part(layer.name)) > 0;
}

// A checkpoint's two halves are loaded into one stack.
bool is_half_of_another(const LinearLayer& half, const std::vector<LinearLayer>& layers) {
  return has_name_in(half, kHalves) && std::ranges::any_of(layers, [&](const LinearLayer& whole) {
           return has_name_in(whole, kWithBothHalves) && whole.experts == half.experts &&
                  whole.n == 2 * half.n && whole.k == half.k && whole.recipe == half.recipe;
         });
}

// A model that clamps its gate has one of its own, which is not fused.
std::set<Activation> gates_of(const JsonValue& config) {
  const JsonValue text = config["text_config"] ? config["text_config"] : config;
  if (text["swiglu_limit"]) {
    return {};
  }
  const std::set<Activation> stated = stated_activations(text);
  return stated.empty() ? std::set{Activation::kSilu} : stated;
}

// A loaded stack has its gate and up apart, and fuses gpt-oss's gate too.
void add_packed(LinearLayer stack, const std::vector<LinearLayer>& layers, const JsonValue& config,
                const ReadOptions& options, ProblemSet& set) {
  const auto has_both = [](const LinearLayer& layer) {
    return layer.experts > 1 && has_name_in(layer, kWithBothHalves);
  };
  stack.n /= has_both(stack) ? 2 : 1;
  const bool is_gpt_oss = config["model_type"].text() == "gpt_oss";
  const std::set<Activation> gates =
      is_gpt_oss ? std::set{Activation::kSwigluOai} : gates_of(config);
  add_packed_stack(stack, std::ranges::any_of(layers, has_both) ? gates : std::set<Activation>(),
                   options, set);
}

// A rank then has some of the experts, and each of them whole.
void share_out(LinearLayer& layer, const ReadOptions& options) {
  if (layer.experts % options.expert_parallel != 0) {
    reject("--ep {} does not divide the {} experts of layer {}", options.expert_parallel,
           layer.experts, layer.name);
  }
  layer.experts /= options.expert_parallel;
  (layer.grouping == Grouping::kCombine ? layer.k : layer.n) *= options.tensor_parallel;
}

// After an all-to-all exchange, a rank has a token of its own for each choice that it was sent.
void add_after_exchange(LinearLayer layer, ReadOptions options, ProblemSet& set) {
  const int64_t top_k = std::exchange(layer.experts_per_token, 1);
  const auto multiply = [&](int64_t& tokens) { tokens = std::min(tokens * top_k, kMaxDimension); };
  std::ranges::for_each(options.tokens, multiply);
  if (options.max_tokens) {
    multiply(*options.max_tokens);
  }
  add_layer(layer, options, set);
}

void add_stack(const LinearLayer& layer, const ReadOptions& options, ProblemSet& set) {
  add_layer(layer, options, set);
  if (options.expert_parallel > 1 && layer.experts_per_token > 1) {
    add_after_exchange(layer, options, set);
  }
}

}  // namespace

bool is_routed(const LinearLayer& layer) {
  return layer.experts > 1 && layer.experts <= kMaxGroups && !layer.are_modules &&
         layer.experts_in_format == 0 && layer.recipe.unsupported_format.empty();
}

void add_routed_layers(const std::vector<LinearLayer>& layers, const JsonValue& config,
                       const ReadOptions& options, ProblemSet& set) {
  ReadOptions inference = options;
  inference.train = false;
  for (LinearLayer layer : layers) {
    if (!is_routed(layer) || is_half_of_another(layer, layers)) {
      continue;
    }
    layer.grouping = is_output_projection(layer.name) ? Grouping::kCombine : Grouping::kDispatch;
    if (options.expert_parallel > 1) {
      share_out(layer, options);
    }
    add_stack(layer, options, set);
    if (has_name_in(layer, kWithBothHalves) && layer.n % 2 == 0) {
      layer.n /= 2;
      layer.name += ":gated";
      for (const Activation activation : gates_of(config)) {
        layer.gate = activation;
        add_stack(layer, inference, set);
      }
    }
  }
}

void add_packed_stacks(const std::vector<LinearLayer>& layers, const JsonValue& config,
                       const ReadOptions& options, ProblemSet& set) {
  for (LinearLayer layer : layers) {
    if (is_routed(layer) && is_loaded_packed(layer.recipe) && !is_half_of_another(layer, layers)) {
      layer.grouping = is_output_projection(layer.name) ? Grouping::kCombine : Grouping::kDispatch;
      if (options.expert_parallel > 1) {
        share_out(layer, options);
      }
      add_packed(layer, layers, config, options, set);
    }
  }
}

Problem as_routed(const LinearLayer& layer, Problem problem, std::string_view suffix) {
  Problem& p = problem;
  p.batch = layer.experts;
  p.int64_indices = true;
  if (suffix == ":wgrad") {
    p.grouping = Grouping::kSums;
    p.k *= layer.experts_per_token;
    p.epilogue = Epilogue::kNone;
    if (p.scale == Scale::kBlock || p.scale == Scale::kMx) {  // Groups would cut through blocks.
      p.a_dtype = p.b_dtype = p.out_dtype;
      p.scale = Scale::kNone;
    }
    return p;
  }
  if (!suffix.empty()) {  // Training sorts the choices by expert.
    p.grouping = Grouping::kRows;
    p.m *= layer.experts_per_token;
    return p;
  }
  p.grouping = layer.grouping;
  p.top_k = layer.experts_per_token;
  p.routing_weights_dtype = DType::kF32;
  if (layer.gate) {
    p.gate = true;
    p.gate_bias = layer.bias;
    p.activation = *layer.gate;
  }
  return p;
}

}  // namespace gemmd
