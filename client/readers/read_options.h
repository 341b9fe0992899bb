#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/readers/models/model_way.h"
#include "client/readers/models/recipe.h"

namespace gemmd {

// Fields of a problem as text, by the names in kernels/core/problem_fields.h.
using Fields = std::map<std::string, std::string, std::less<>>;

struct ReadOptions {
  // These two fill in what MxNxK or a table leaves open. The recipe also replaces a model's types.
  std::optional<Recipe> recipe = std::nullopt;
  Fields fields = {};

  // These shape a model's set.
  std::vector<int64_t> tokens = {};
  // Adds the rungs of kernels/core/token_ladder.h that cover 1 to so many. With neither, it is all.
  std::optional<int64_t> max_tokens = std::nullopt;
  int64_t tensor_parallel = 1;
  bool train = false;
  // Whether to add the layers as gemmd.torch fuses them. Unset, they are not added.
  std::optional<bool> fuses = std::nullopt;
  // Whether to list a stack of experts as grouped problems, and not as one expert's.
  bool routes = false;
  int64_t expert_parallel = 1;                 // More than 1 implies that.
  std::optional<ModelWay> way = std::nullopt;  // Or else the best that there is for each model.
  // The program that has transformers and huggingface_hub. With none, no process is started.
  std::string python = {};

  // What vLLM's configs for experts leave open, beside the field top_k.
  std::optional<int64_t> hidden_size = std::nullopt;

  bool skip_broken = false;  // Count broken lines instead of stopping at the first.
};

}  // namespace gemmd
