#pragma once

#include <filesystem>
#include <future>
#include <map>
#include <mutex>
#include <string>

#include "kernels/cuda/nvrtc.h"

namespace gemmd::cuda {

// Compiles each kernel once, however many threads ask, and keeps it in memory and in a folder. A
// folder that is missing, read-only or damaged costs only time.
class CodeCache {
 public:
  // An empty path keeps code in memory only.
  CodeCache(std::string arch, std::filesystem::path folder)
      : arch_(std::move(arch)), folder_(std::move(folder)) {}

  // The result lives as long as the cache.
  const Compiled& get(const KernelSource& source);

 private:
  Compiled read_or_compile(const KernelSource& source) const;

  std::string arch_;
  std::filesystem::path folder_;
  std::mutex mutex_;
  std::map<std::string, std::shared_future<Compiled>> compiled_;
};

}  // namespace gemmd::cuda
