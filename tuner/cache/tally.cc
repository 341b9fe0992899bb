#include "tuner/cache/tally.h"

#include <algorithm>
#include <utility>

namespace gemmd {
namespace {

void add_usage(Usage& sum, const Usage& more) {
  sum.hits += more.hits;
  sum.launches += more.launches;
  sum.used_at_s = std::max(sum.used_at_s, more.used_at_s);
}

}  // namespace

void Tally::add_hits(const EntryKey& key, const Usage& usage) {
  const std::lock_guard lock(mutex_);
  if (const auto known = counts_.hits.find(key); known != counts_.hits.end()) {
    add_usage(known->second, usage);
  } else if (counts_.hits.size() < most_problems_) {
    counts_.hits.emplace(key, usage);
  }
}

void Tally::add_miss(const CacheMiss& miss) {
  const EntryKey key{miss.device, miss.problem};
  const std::lock_guard lock(mutex_);
  if (const auto known = counts_.misses.find(key); known != counts_.misses.end()) {
    known->second.count += miss.count;
    known->second.seen_at_s = std::max(known->second.seen_at_s, miss.seen_at_s);
  } else if (counts_.misses.size() < most_problems_) {
    counts_.misses.emplace(key, miss);
  }
}

void Tally::forget_miss(const EntryKey& key) {
  const std::lock_guard lock(mutex_);
  counts_.misses.erase(key);
}

void Tally::add_to(Entry& entry) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = counts_.hits.find(entry.key); found != counts_.hits.end()) {
    add_usage(entry.usage, found->second);
  }
}

bool Tally::empty() const {
  const std::lock_guard lock(mutex_);
  return counts_.hits.empty() && counts_.misses.empty();
}

Tally::Counts Tally::peek() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

Tally::Counts Tally::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(counts_, {});
}

void Tally::put_back(const Counts& counts) {
  for (const auto& [key, usage] : counts.hits) {
    add_hits(key, usage);
  }
  for (const auto& [key, miss] : counts.misses) {
    add_miss(miss);
  }
}

}  // namespace gemmd
