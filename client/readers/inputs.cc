#include "client/readers/inputs.h"

#include <cstring>
#include <fstream>

#include "client/readers/model_family.h"
#include "client/readers/open_problem.h"
#include "client/readers/text_reader.h"
#include "client/readers/weight_layers.h"
#include "client/readers/words.h"
#include "kernels/fail.h"

namespace gemmd {
namespace {

namespace fs = std::filesystem;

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

class InputReader {
 public:
  InputReader(const ReadOptions& options, std::istream& standard_input)
      : options_(options), standard_input_(standard_input) {}

  void read(const std::string& input) {
    std::error_code error;
    const fs::file_status status = fs::status(input, error);
    if (input == "-") {
      read_stream(standard_input_, "standard input", {});
    } else if (Fields shape = shape_fields(input); !shape.empty() && !fs::is_regular_file(status)) {
      naming(input, [&] { set_.add(complete_problem(std::move(shape), options_), 1); });
      has_open_fields_ = true;
    } else if (error) {
      reject("{}: {}; an INPUT is MxNxK, a file, a model's folder or -", input, error.message());
    } else if (fs::is_directory(status)) {
      naming(input, [&] { read_folder(input); });
    } else if (is_safetensors(input)) {
      naming(input, [&] { add_model(weight_layers(read_safetensors(input), {}, options_, set_)); });
    } else if (std::ifstream stream(input, std::ios::binary); stream) {
      read_stream(stream, input, fs::absolute(input).parent_path());
    } else {
      reject("{}: {}", input, std::strerror(errno));
    }
  }

  ProblemSet finish() {
    const bool shapes_model =
        !options_.tokens.empty() || options_.tensor_parallel != 1 || options_.train;
    if (shapes_model && !has_model_) {
      set_.warn("--tokens, --tp and --train had no effect, since no INPUT is a model");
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
  void add_model(const std::vector<LinearLayer>& layers) {
    if (layers.empty()) {
      reject("it has no linear layer");
    }
    for (const LinearLayer& layer : layers) {
      add_layer(layer, options_, set_);
    }
    has_model_ = true;
  }

  // `folder` is where the weights may be, or is empty.
  void read_model(const JsonValue& config, const fs::path& folder) {
    if (const auto layers = family_layers(config, options_, set_)) {
      add_model(*layers);
      return;
    }
    const StoredTensors tensors =
        folder.empty() ? StoredTensors() : read_safetensors_folder(folder);
    if (!tensors.empty()) {
      add_model(weight_layers(tensors, config, options_, set_));
    } else if (config["model_type"]) {
      reject(
          "model_type {} is not one that gemmd knows; give the model's folder with its "
          ".safetensors files in it, and the layers are read from their headers",
          excerpt(config["model_type"].text()));
    } else {
      reject("found no model_type in a config.json, and no .safetensors weights");
    }
  }

  void read_folder(const fs::path& folder) {
    const fs::path config = folder / "config.json";
    read_model(fs::exists(config) ? JsonValue::read(config) : JsonValue(), folder);
  }

  // What gemmctl prints with --json: problems, or results that hold them.
  void read_listed(const JsonValue& item) {
    const JsonValue problem = item["problem"] ? item["problem"] : item;
    Fields fields;
    for (const std::string& key : problem.keys()) {
      if (problem[key]) {
        fields[key] = problem[key].text();
      }
    }
    if (!fields.contains("m") || !fields.contains("n") || !fields.contains("k")) {
      reject("each item of a JSON array must be a problem with m, n and k");
    }
    const Problem complete = complete_problem(std::move(fields), options_);
    set_.add(complete, item["calls"] ? item["calls"].count("calls") : 1);
    for (const JsonValue& name : item["names"].items()) {
      set_.add(complete, 0, name.text());
    }
    has_open_fields_ = true;
  }

  void read_json(const JsonValue& document, const fs::path& folder) {
    if (document.is_array()) {
      for (const JsonValue& item : document.items()) {
        read_listed(item);
      }
    } else if (document.has("weight_map") && !folder.empty()) {
      read_folder(folder);
    } else if (document.has("problem") || document.has("m")) {
      read_listed(document);
    } else {
      read_model(document, {});
    }
  }

  void read_stream(std::istream& stream, const std::string& name, const fs::path& folder) {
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
          "other JSON, TunableOp files, and uncompressed logs of cuBLASLt, hipBLASLt "
          "and rocBLAS",
          name);
    }
    if (contains(json.substr(0, json.find('\n')), "\"gemmd-cache\"")) {
      reject("{}: this is an exported cache, which 'gemmctl cache import' reads", name);
    }
    naming(name, [&] {
      check_json_size(content.json.size());
      read_json(JsonValue::parse(content.json), folder);
    });
  }

  const ReadOptions& options_;
  std::istream& standard_input_;
  ProblemSet set_;
  bool has_model_ = false;
  bool has_open_fields_ = false;
};

}  // namespace

ProblemSet read_inputs(const std::vector<std::string>& inputs, const ReadOptions& options,
                       std::istream& standard_input) {
  InputReader reader(options, standard_input);
  for (const std::string& input : inputs) {
    reader.read(input);
  }
  return reader.finish();
}

}  // namespace gemmd
