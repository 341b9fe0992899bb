#include "kernels/gpu/code_cache.h"

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "kernels/digest.h"

namespace gemmd::gpu {
namespace {

// A file is the digest of the rest, then the report, a NUL and the code.
std::optional<Compiled> read_code(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string text = content.str();
  const size_t start = digest("").size();
  const size_t end = text.find('\0', start);
  if (end == text.npos || !text.starts_with(digest(std::string_view(text).substr(start)))) {
    return std::nullopt;
  }
  return Compiled{text.substr(end + 1), text.substr(start, end - start)};
}

void write_code(const std::filesystem::path& path, const Compiled& compiled) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::string body = compiled.report + '\0' + compiled.code;
  const std::string partial = fmt::format("{}.{}", path.string(), gettid());
  if (std::ofstream(partial, std::ios::binary) << digest(body) << body << std::flush) {
    std::filesystem::rename(partial, path, ignored);
  }
  std::filesystem::remove(partial, ignored);
}

}  // namespace

const Compiled& CodeCache::get(const KernelSource& source) {
  std::unique_lock lock(mutex_);
  std::shared_future<Compiled>& entry = compiled_[source.file() + source.settings()];
  if (!entry.valid()) {
    entry = std::async(std::launch::deferred, [this, source] { return read_or_compile(source); });
  }
  const std::shared_future<Compiled> result = entry;
  lock.unlock();
  return result.get();
}

Compiled CodeCache::read_or_compile(const KernelSource& source) const {
  if (folder_.empty()) {
    return compiler_.compile(source, arch_);
  }
  const std::string key =
      source_digest(compiler_.files(), source.file()) + compiler_.version() + source.settings();
  const std::filesystem::path path = folder_ / fmt::format("{}-{}.code", arch_, digest(key));
  if (std::optional<Compiled> kept = read_code(path)) {
    return std::move(*kept);
  }
  Compiled compiled = compiler_.compile(source, arch_);
  write_code(path, compiled);
  return compiled;
}

}  // namespace gemmd::gpu
