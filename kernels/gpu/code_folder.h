#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>

namespace gemmd::gpu {

// Files of compiled code, which several processes may share. Nothing here fails: a folder that is
// missing or read-only only keeps nothing. What it holds is run, so a folder that another user
// could write is not used. Thread-safe.
class CodeFolder {
 public:
  // An empty path keeps nothing. Past the limit, the files that were read longest ago are deleted.
  CodeFolder(std::filesystem::path path, uint64_t limit_bytes)
      : path_(std::move(path)), limit_bytes_(limit_bytes), untrimmed_bytes_(limit_bytes) {}

  // Nothing if it is absent or damaged.
  std::optional<std::string> read(const std::string& name) const;
  void write(const std::string& name, const std::string& content);

 private:
  bool is_private() const;
  void trim(uint64_t most_bytes) const;

  const std::filesystem::path path_;
  const uint64_t limit_bytes_;
  std::atomic<uint64_t> untrimmed_bytes_;  // Written since the folder was last measured.
};

}  // namespace gemmd::gpu
