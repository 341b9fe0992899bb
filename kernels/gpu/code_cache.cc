#include "kernels/gpu/code_cache.h"

#include <fmt/core.h>

#include "kernels/digest.h"

namespace gemmd::gpu {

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

// What is kept is the report, a NUL and the code.
Compiled CodeCache::read_or_compile(const KernelSource& source) {
  const std::string key =
      source_digest(compiler_.files(), source.file()) + compiler_.version() + source.settings();
  const std::string name = fmt::format("{}-{}", arch_, digest(key));
  if (const std::optional<std::string> kept = folder_.read(name)) {
    const size_t end = kept->find('\0');
    return {kept->substr(end + 1), kept->substr(0, end)};
  }
  Compiled compiled = compiler_.compile(source, arch_);
  folder_.write(name, compiled.report + '\0' + compiled.code);
  return compiled;
}

}  // namespace gemmd::gpu
