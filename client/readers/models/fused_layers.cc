#include "client/readers/models/fused_layers.h"

#include <algorithm>
#include <map>
#include <set>

#include "client/readers/models/module_path.h"
#include "client/readers/models/packed_layer.h"
#include "client/readers/words.h"
#include "kernels/core/formats.h"

namespace gemmd {
namespace {

// Each is a list of the ends of paths.
constexpr std::string_view kBeforeActivation =
    "fc1 c_fc fc_in linear_fc1 lin1 linear1 wi up_proj dense_h_to_4h intermediate.dense "
    "transform.dense lm_head.dense head.dense vocab_transform";
constexpr std::string_view kGateAndUp = "gate_up_proj input_linear Wi";
constexpr std::string_view kBeforeResidual =
    "o o_proj out_proj out_lin c_proj proj Wo attention.dense self_attention.dense self_attn.dense "
    "output.dense fc2 fc_out linear_fc2 lin2 linear2 wo w2 down_proj dense_4h_to_h output_linear";

// The ends of paths with one parent. A gate comes after its up layer.
constexpr std::string_view kGatePairs[] = {"up_proj gate_proj", "w3 w1", "wi_1 wi_0"};
constexpr std::string_view kOfOneInput[] = {
    "q_proj k_proj v_proj",        "query key value",          "q k v", "q_lin k_lin v_lin",
    "q_a_proj kv_a_proj_with_mqa", "q_proj kv_a_proj_with_mqa"};

constexpr std::string_view kActivationKeys =
    "hidden_act hidden_activation activation_function activation dense_act_fn feed_forward_proj";
constexpr std::pair<Activation, std::string_view> kActivationNames[] = {
    {Activation::kRelu, "relu relu2 gated-relu"},
    {Activation::kGelu, "gelu gelu_python"},
    {Activation::kGeluTanh, "gelu_new gelu_fast gelu_accurate gelu_pytorch_tanh gated-gelu"},
    {Activation::kSilu, "silu swish gated-silu"}};

// Those of all the config's parts, such as its towers.
void collect_activations(const JsonValue& config, std::set<Activation>& found, int depth = 0) {
  for (const std::string_view key : split_words(kActivationKeys, " ")) {
    for (const auto& [activation, names] : kActivationNames) {
      if (std::ranges::count(split_words(names, " "), config[key].text()) > 0) {
        found.insert(activation);
      }
    }
  }
  for (const std::string& key : depth < 2 ? config.keys() : std::vector<std::string>()) {
    if (config[key].is_object()) {
      collect_activations(config[key], found, depth + 1);
    }
  }
}

bool is_named(const LinearLayer& layer, std::string_view ends) {
  const std::string path = "." + layer.name;
  return std::ranges::any_of(split_words(ends, " "), [&](std::string_view end) {
    return path.ends_with("." + std::string(end));
  });
}

// gemmd.torch fuses only layers that transformers runs as nn.Linear, in one type or quantised.
bool is_fusable(const LinearLayer& layer) {
  const Recipe& recipe = layer.recipe;
  const bool is_plain = !is_fp8(recipe.weights) && recipe == plain_recipe(recipe.weights);
  const bool is_upcast =
      recipe.scale != Scale::kNone && recipe == upcast_recipe(recipe.scale, recipe.activations);
  return layer.experts == 1 && recipe.unsupported_format.empty() &&
         (is_plain || is_upcast || is_loaded_packed(recipe));
}

Problem with_format_of(const LinearLayer& layer, Problem problem) {
  problem.k = layer.k;
  problem.layout = layer.layout;
  problem.a_dtype = problem.out_dtype = layer.recipe.out;
  problem.b_dtype = layer.recipe.weights;
  problem.scale = is_loaded_packed(layer.recipe) ? Scale::kNone : layer.recipe.scale;
  return is_loaded_packed(layer.recipe) ? as_packed(layer.recipe, problem) : problem;
}

// These two follow gemmd/torch/_graph_products.py, which has the reasons.
bool takes_siblings(const LinearLayer& layer) {
  const Problem p = with_format_of(layer, {});
  return !p.act_order && p.scale == Scale::kNone;
}

bool takes_gate(const LinearLayer& layer) {
  return takes_siblings(layer) || with_format_of(layer, {}).quantize_a != Scale::kNone;
}

class FusedLayers {
 public:
  FusedLayers(const JsonValue& config, const ReadOptions& options, ProblemSet& set)
      : options_(options), set_(set) {
    collect_activations(config, stated_);
  }

  void add_all(const std::vector<LinearLayer>& layers) {
    for (const LinearLayer& layer : layers) {
      if (is_fusable(layer)) {
        by_path_.emplace(layer.name, &layer);
      }
    }
    for (const auto& [path, layer] : by_path_) {
      add_activated(*layer);
      if (options_.train) {
        add_padded_gradients(*layer);
      }
      if (is_named(*layer, kBeforeResidual)) {
        add(*layer, ":residual", {.residual = true});
      }
      for (const std::string_view names : kOfOneInput) {
        add_of_one_input(group_of(*layer, names));
      }
    }
  }

 private:
  using Group = std::vector<const LinearLayer*>;

  // The layers with these names beside `first`, if it has the first name and they share an input.
  Group group_of(const LinearLayer& first, std::string_view names) const {
    const std::vector<std::string_view> words = split_words(names, " ");
    if (last_part(first.name) != words.front()) {
      return {};
    }
    const std::string parent = first.name.substr(0, first.name.size() - words.front().size());
    Group group = {&first};
    for (size_t i = 1; i < words.size(); ++i) {
      const auto [begin, end] = by_path_.equal_range(parent + std::string(words[i]));
      const auto has_format = [&](const auto& entry) {
        return entry.second->recipe == first.recipe;
      };
      const auto in_format = std::count_if(begin, end, has_format);
      const auto found = std::find_if(begin, end, [&](const auto& entry) {
        const LinearLayer& other = *entry.second;
        // Blocks of several widths or formats have the same path, and each has its own gate.
        return other.k == first.k && (has_format(entry) ? other.n == first.n || in_format == 1
                                                        : by_path_.count(other.name) == 1);
      });
      if (found == end) {
        return {};
      }
      group.push_back(found->second);
    }
    return group;
  }

  void add_activated(LinearLayer layer) {
    Problem fused;
    const bool is_serving_form = !group_of(layer, "gate_up_proj up_proj").empty();
    if (is_named(layer, kGateAndUp) && layer.n % 2 == 0 && !is_serving_form) {
      if (layer.recipe != plain_recipe(layer.recipe.weights)) {  // Only those are cut in halves.
        return;
      }
      layer.n /= 2;
      fused.gate = true;
      fused.gate_bias = layer.bias;
    }
    const LinearLayer* gate = nullptr;
    for (const std::string_view names : kGatePairs) {
      if (const Group pair = group_of(layer, names); !pair.empty()) {
        gate = pair.back();
      }
    }
    if (gate != nullptr && gate->recipe == layer.recipe && takes_gate(layer)) {
      fused.gate = true;
      fused.gate_bias = gate->bias;
    } else if (gate != nullptr) {
      layer = *gate;  // In a call of its own, it still takes its activation.
    } else if (!fused.gate && !is_named(layer, kBeforeActivation)) {
      return;
    }
    const std::set<Activation> usual = fused.gate || gate != nullptr
                                           ? std::set{Activation::kSilu}
                                           : std::set{Activation::kGelu, Activation::kGeluTanh};
    for (const Activation activation : stated_.empty() ? usual : stated_) {
      fused.activation = activation;
      fused.pre_activation = fused.pre_gate = false;
      add(layer, fused.gate ? ":gated" : ":activated", fused);
      // The gradient of a ReLU needs only its result.
      if (options_.train && (fused.gate || activation != Activation::kRelu)) {
        fused.pre_activation = true;
        fused.pre_gate = fused.gate;
        add(layer, fused.gate ? ":gated" : ":activated", fused);
      }
    }
  }

  // A call has weights of one format that all have a bias or all have none, the widest first.
  void add_of_one_input(Group group) {
    if (group.size() == 3 && is_cross_attention(group.front()->name)) {
      group.erase(group.begin());
    }
    std::ranges::stable_sort(group, std::greater(), &LinearLayer::n);
    std::map<std::pair<bool, Recipe>, Group> kinds;
    for (const LinearLayer* layer : group) {
      kinds[{layer->bias, layer->recipe}].push_back(layer);
    }
    for (const auto& [kind, alike] : kinds) {
      if (alike.size() > 1 && takes_siblings(*alike.front())) {
        const Problem fused = {.n2 = alike[1]->n, .n3 = alike.size() > 2 ? alike[2]->n : 0};
        LinearLayer all = *alike.front();
        all.n += fused.n2 + fused.n3;
        add(all, ":shared", fused);
      }
    }
  }

  // Where the rows of the output's gradient are not aligned, both products read one padded copy.
  void add_padded_gradients(const LinearLayer& layer) {
    if (layer.recipe != plain_recipe(layer.recipe.weights) ||
        checked(input_gradient_of(layer, 1)).a_alignment == kMaxAlignmentBytes) {
      return;
    }
    for (const int64_t tokens : token_counts(options_)) {
      Problem input = input_gradient_of(layer, tokens);
      Problem weight = weight_gradient_of(layer, tokens);
      input.a_alignment = kMaxAlignmentBytes;
      (layer.layout == Layout::kNN ? weight.b_alignment : weight.a_alignment) = kMaxAlignmentBytes;
      for (Problem problem : {input, weight}) {
        problem.fast_math = options_.fields.contains("fast_math");
        set_.add(checked(problem), layer.count, layer.name + ":padded", layer.way);
      }
    }
  }

  // `fused` has the fields that the layer does not set.
  void add(const LinearLayer& layer, const char* suffix, Problem fused) {
    fused = with_format_of(layer, fused);
    fused.n = layer.n;
    fused.epilogue = layer.bias ? Epilogue::kBias : Epilogue::kNone;
    fused.fast_math = options_.fields.contains("fast_math");
    for (const int64_t tokens : token_counts(options_)) {
      fused.m = tokens;
      set_.add(checked(fused), layer.count, layer.name + suffix, layer.way);
    }
  }

  const ReadOptions& options_;
  ProblemSet& set_;
  std::set<Activation> stated_;
  std::multimap<std::string, const LinearLayer*> by_path_;
};

}  // namespace

std::set<Activation> stated_activations(const JsonValue& config) {
  std::set<Activation> found;
  collect_activations(config, found);
  return found;
}

void add_fused_layers(const std::vector<LinearLayer>& layers, const JsonValue& config,
                      const ReadOptions& options, ProblemSet& set) {
  FusedLayers(config, options, set).add_all(layers);
}

}  // namespace gemmd
