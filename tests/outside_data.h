#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

namespace gemmd {

// A file of other people's, which is not part of the project, in the folder that GEMMD_TEST_DATA
// names. A test skips without it.
inline std::optional<std::string> outside_data(const std::string& name) {
  const char* folder = std::getenv("GEMMD_TEST_DATA");
  if (folder == nullptr || !std::filesystem::exists(std::filesystem::path(folder) / name)) {
    return std::nullopt;
  }
  return std::filesystem::path(folder) / name;
}

}  // namespace gemmd
