#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace gemmd {

struct StoredTensor {
  std::string dtype;  // As safetensors spells it: "BF16", "F8_E4M3", "I32".
  std::vector<int64_t> shape;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// Goes by the first bytes of a regular file.
bool is_safetensors(const std::filesystem::path& file);

// These read headers only, never weights, and throw an Error that names a damaged or missing file.
StoredTensors read_safetensors(const std::filesystem::path& file);
// The shards that the folder's index lists, or else all of its .safetensors files.
StoredTensors read_safetensors_folder(const std::filesystem::path& folder);

}  // namespace gemmd
