#include "tests/soak/footprint.h"

#include <fmt/core.h>

#include <algorithm>

#include "tests/server/test_daemon.h"

namespace gemmd::test {

namespace fs = std::filesystem;

Footprint footprint_of(pid_t pid) {
  const std::string facts = read_file(fmt::format("/proc/{}/status", pid));
  const auto number_after = [&](std::string_view name) -> int64_t {
    const size_t at = facts.find(name);
    return at == std::string::npos ? 0 : std::stoll(facts.substr(at + name.size()));
  };
  Footprint held = {.resident_kib = number_after("VmRSS:"), .threads = number_after("Threads:")};
  std::error_code gone;
  for (fs::directory_iterator file(fmt::format("/proc/{}/fd", pid), gone), end; file != end;
       file.increment(gone)) {
    const bool is_cache = fs::read_symlink(*file, gone).extension() == ".db";
    ++(is_cache ? held.cache_descriptors : held.descriptors);
  }
  return held;
}

Footprint median_of(std::span<const Footprint> samples) {
  std::vector<Footprint> sorted(samples.begin(), samples.end());
  const auto median = [&](int64_t Footprint::*field) {
    std::ranges::sort(sorted, {}, field);
    return sorted.at(sorted.size() / 2).*field;
  };
  return {median(&Footprint::resident_kib), median(&Footprint::descriptors),
          median(&Footprint::cache_descriptors), median(&Footprint::threads)};
}

}  // namespace gemmd::test
