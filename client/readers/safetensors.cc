#include "client/readers/safetensors.h"

#include <array>
#include <fstream>
#include <optional>
#include <set>

#include "client/readers/json_value.h"
#include "gemmd/problem.h"
#include "kernels/fail.h"

namespace gemmd {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestHeaderBytes = 100'000'000;  // The format's own limit.

// The file starts with the header's length in eight bytes, little-endian, and then its JSON.
std::optional<uint64_t> header_bytes(std::istream& stream) {
  std::array<char, 8> start{};
  stream.read(start.data(), start.size());
  uint64_t length = 0;
  for (size_t i = 0; i < start.size(); ++i) {
    length |= uint64_t{static_cast<unsigned char>(start[i])} << (8 * i);
  }
  const bool fits = stream.peek() == '{' && length <= kLargestHeaderBytes;
  return fits ? std::optional(length) : std::nullopt;
}

StoredTensors tensors_in_header(std::istream& stream) {
  const auto length = header_bytes(stream);
  if (!length) {
    reject("it is missing or is not a safetensors file; if Git LFS holds it, run git lfs pull");
  }
  std::string text(*length, '\0');
  if (!stream.read(text.data(), static_cast<std::streamsize>(*length))) {
    reject("it ends within its header of {} bytes; download it again", *length);
  }
  const JsonValue header = JsonValue::parse(text);
  StoredTensors tensors;
  for (const std::string& name : header.keys()) {
    if (name == "__metadata__") {
      continue;
    }
    StoredTensor& tensor = tensors[name];
    tensor.dtype = header[name]["dtype"].text();
    for (const JsonValue& size : header[name]["shape"].items()) {
      tensor.shape.push_back(size.count("a size of " + name));
      if (tensor.shape.size() > 1 &&
          std::max(tensor.shape[0], tensor.shape.back()) > kMaxDimension) {
        reject("{} has a size above {}", name, kMaxDimension);
      }
    }
  }
  return tensors;
}

std::set<fs::path> shards_in(const fs::path& folder) {
  std::set<fs::path> shards;
  if (const fs::path index = folder / "model.safetensors.index.json"; fs::exists(index)) {
    for (const JsonValue& shard : JsonValue::read(index)["weight_map"].items()) {
      shards.insert(folder / fs::path(shard.text()).filename());
    }
    return shards;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == ".safetensors") {
      shards.insert(entry.path());
    }
  }
  return shards;
}

}  // namespace

bool is_safetensors(const fs::path& file) {
  if (!fs::is_regular_file(file)) {
    return false;
  }
  std::ifstream stream(file, std::ios::binary);
  return header_bytes(stream).has_value();
}

StoredTensors read_safetensors(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  try {
    return tensors_in_header(stream);
  } catch (const Error& error) {
    reject("{}: {}", file.filename().string(), error.what());
  }
}

StoredTensors read_safetensors_folder(const fs::path& folder) {
  StoredTensors tensors;
  for (const fs::path& shard : shards_in(folder)) {
    tensors.merge(read_safetensors(shard));
  }
  return tensors;
}

}  // namespace gemmd
