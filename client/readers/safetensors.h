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

// Goes by the first bytes of a regular file, and by the name so that a damaged one is called so.
bool is_safetensors(const std::filesystem::path& file);

// These read headers only, never weights, and throw an Error for a damaged or missing file.
StoredTensors read_safetensors(const std::filesystem::path& file);
// The shards that the folder's index lists, or else all of its .safetensors files. An Error names
// the shard.
StoredTensors read_safetensors_folder(const std::filesystem::path& folder);

}  // namespace gemmd
