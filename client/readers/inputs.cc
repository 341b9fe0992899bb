#include "client/readers/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "client/readers/models/fused_layers.h"
#include "client/readers/models/hub_model.h"
#include "client/readers/models/model_layers.h"
#include "client/readers/models/module_list.h"
#include "client/readers/models/quantization.h"
#include "client/readers/models/routed_layers.h"
#include "client/readers/models/weight_layers.h"
#include "client/readers/open_problem.h"
#include "client/readers/problem_text.h"
#include "client/readers/tables/json_problems.h"
#include "client/readers/tables/vllm_config.h"
#include "client/readers/text_reader.h"
#include "client/readers/words.h"
#include "kernels/core/fail.h"

namespace gemmd {
namespace {

namespace fs = std::filesystem;

// XLA's binary results start with their version, an integer in field 1. As text it is a backspace.
constexpr int kProtobufVersionTag = 0x08;

// Runs `read`, and puts the input's name before any message.
template <class Read>
void naming(const std::string& input, Read read) {
  try {
    read();
  } catch (const Error& error) {
    reject("{}: {}", input, error.what());
  } catch (const fs::filesystem_error& error) {
    reject("{}: {}", input, error.code().message());
  }
}

// A file or a folder may have a name such as "8x8x8 results".
bool is_problem(const ProblemText& text, const fs::file_status& status) {
  return !text.fields.empty() && !(text.fault.empty() ? is_regular_file(status) : exists(status));
}

std::string reading_note(const std::string& input, const ModelLayers& model) {
  std::vector<std::string_view> phrases;
  for (const ModelWayWords& words : kModelWays) {
    if (std::ranges::count(model.layers, words.way, &LinearLayer::way) > 0) {
      phrases.push_back(words.phrase);
    }
  }
  return fmt::format("Read {} with {}{}{}.", input == "-" ? "standard input" : input,
                     fmt::join(phrases, " and "), model.remark.empty() ? "" : "; ", model.remark);
}

class InputReader {
 public:
  InputReader(const ReadOptions& options, std::istream& standard_input)
      : options_(options), standard_input_(standard_input) {}

  void read(const std::string& input) {
    input_ = input;
    std::error_code error;
    const fs::file_status status = fs::status(input, error);
    if (input == "-") {
      read_stream(standard_input_, "standard input", {});
    } else if (ProblemText text = read_problem_text(input); is_problem(text, status)) {
      naming(input, [&] { read_problem(std::move(text)); });
    } else if (status.type() == fs::file_type::not_found && !options_.python.empty() &&
               is_hub_name(input)) {
      naming(input, [&] { read_folder(hub_folder(input, options_, set_)); });
    } else if (error) {
      reject(
          "{}: {}; an INPUT is MxNxK, a file, a model's folder, hf://OWNER/NAME or -, and MxNxK "
          "may have words after it, as in 16x6144x4096 TN bf16 bias",
          input, error.message());
    } else if (fs::is_directory(status)) {
      naming(input, [&] { read_folder(input); });
    } else if (is_safetensors(input)) {
      naming(input, [&] { read_weights(read_safetensors(input)); });
    } else if (std::ifstream stream(input, std::ios::binary); stream) {
      read_stream(stream, input, fs::absolute(input));
    } else {
      reject("{}: {}", input, std::strerror(errno));
    }
  }

  ProblemSet finish() {
    if (options_.max_tokens && !has_model_) {
      set_.warn("--max-tokens had no effect, since no INPUT is a model");
    }
    const bool shapes_model =
        !options_.tokens.empty() || options_.tensor_parallel != 1 || options_.train;
    if (shapes_model && !has_model_) {
      set_.warn("--tokens, --tp and --train had no effect, since no INPUT is a model");
    }
    if (options_.expert_parallel > 1 && !has_routed_) {
      set_.warn("--ep had no effect, since no INPUT is a model with stacks of experts");
    }
    if (options_.hidden_size && !has_vllm_experts_) {
      set_.warn("--hidden-size had no effect, since no INPUT is a config of vLLM's for experts");
    }
    if (options_.way && !has_model_) {
      set_.warn("--read-with had no effect, since no INPUT is a model");
    }
    if (options_.recipe && !has_model_ && !has_open_fields_) {
      set_.warn("--dtype had no effect, since a log states its own types");
    }
    for (auto [field, value] : options_.fields) {
      if (!has_open_fields_ && !(has_model_ && field == "fast_math")) {
        set_.warn(
            fmt::format("the flag for {} had no effect; it applies to MxNxK and tables", field));
      }
    }
    return std::move(set_);
  }

 private:
  void read_problem(ProblemText text) {
    if (!text.fault.empty()) {
      reject("{}", text.fault);
    }
    set_.add(complete_problem(std::move(text.fields), options_), 1);
    has_open_fields_ = true;
  }

  void add_model(const ModelLayers& model, const JsonValue& config = {}) {
    if (model.layers.empty()) {
      reject("it has no linear layer");
    }
    warn_of_mixed_experts(model.layers, set_);
    warn_of_layers_without_kernels(model.layers, set_);
    const bool routes = std::ranges::any_of(model.layers, is_routed) &&
                        (options_.expert_parallel > 1 || options_.routes);
    for (const LinearLayer& layer : model.layers) {
      if (!routes || !is_routed(layer)) {
        add_layer(layer, options_, set_);
      }
    }
    if (routes) {
      add_routed_layers(model.layers, config, options_, set_);
      has_routed_ = true;
    }
    add_packed_stacks(model.layers, config, options_, set_);
    if (options_.fuses.value_or(false)) {
      add_fused_layers(model.layers, config, options_, set_);
    }
    set_.note(reading_note(input_, model));
    has_model_ = true;
  }

  void read_weights(const StoredWeights& weights) {
    if (options_.way.value_or(ModelWay::kWeights) != ModelWay::kWeights) {
      reject("--read-with {} needs a config; give the model's folder",
             words_for(*options_.way).name);
    }
    const ModelTypes types({}, {}, weights, options_, set_);
    add_model({weight_layers(weights.tensors, {}, types, options_, set_)});
  }

  void read_folder(const fs::path& folder) {
    const fs::path file = folder / "config.json";
    const JsonValue config = fs::exists(file) ? JsonValue::read(file) : JsonValue();
    add_model(model_layers(config, folder, options_, set_), config);
  }

  // `file` is empty for standard input.
  void read_json(const JsonValue& document, const fs::path& file) {
    const fs::path folder = file.parent_path();
    if (read_json_problems(document, file, options_, set_)) {
      has_open_fields_ = true;
      has_vllm_experts_ = has_vllm_experts_ || is_named_for_experts(file.filename());
    } else if (document.has("weight_map") && !folder.empty()) {
      read_folder(folder);
    } else {
      // The weights in a folder are those of its config.json, and of no other config there.
      const bool has_folder = file.filename() == "config.json";
      add_model(model_layers(document, has_folder ? folder : fs::path(), options_, set_), document);
    }
  }

  void read_stream(std::istream& stream, const std::string& name, const fs::path& file) {
    if (stream.peek() == kProtobufVersionTag) {
      reject(
          "{}: this looks like a binary protocol buffer, and gemmd reads XLA's autotuning results "
          "only as text; dump them again with "
          "XLA_FLAGS=--xla_gpu_dump_autotune_results_to=results.textproto",
          name);
    }
    const TextContent content = read_text(stream, name, options_, set_);
    has_open_fields_ = has_open_fields_ || content.has_open_fields;
    if (content.has_calls) {
      return;
    }
    // A log's lines may start with a bracket too.
    const std::string_view json = trimmed(content.json);
    if (json.empty() || (json.starts_with('[') && !trimmed(json.substr(1)).starts_with('{'))) {
      reject(
          "{}: found no GEMM in it; gemmd reads tables with columns M, N and K, model configs and "
          "other JSON, the tuning files of TunableOp, hipBLASLt, AITER, vLLM and XLA as text, and "
          "uncompressed logs of cuBLASLt, hipBLASLt, rocBLAS and Inductor",
          name);
    }
    if (contains(json.substr(0, json.find('\n')), "\"gemmd-cache\"")) {
      reject("{}: this is an exported cache, which 'gemmctl cache import' reads", name);
    }
    naming(name, [&] { read_json(JsonValue::parse(content.json), file); });
  }

  const ReadOptions& options_;
  std::istream& standard_input_;
  std::string input_;  // The one that is being read.
  ProblemSet set_;
  bool has_model_ = false;
  bool has_routed_ = false;
  bool has_vllm_experts_ = false;
  bool has_open_fields_ = false;
};

}  // namespace

ProblemSet read_inputs(const std::vector<std::string>& inputs, const ReadOptions& options,
                       std::istream& standard_input) {
  InputReader reader(options, standard_input);
  for (const std::string& input : with_problems_joined(inputs)) {
    reader.read(input);
  }
  return reader.finish();
}

}  // namespace gemmd
