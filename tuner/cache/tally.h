#pragma once

#include <map>
#include <mutex>

#include "tuner/cache/entry.h"

namespace gemmd {

// Hits and misses that have not been written yet. Thread-safe.
class Tally {
 public:
  struct Counts {
    std::map<EntryKey, Usage> hits;
    std::map<EntryKey, CacheMiss> misses;
  };

  // Hits, and misses, of any further problem are dropped. That bounds the memory taken while the
  // file cannot be written.
  explicit Tally(size_t most_problems) : most_problems_(most_problems) {}

  void add_hits(const EntryKey& key, const Usage& usage);
  void add_miss(const CacheMiss& miss);
  void forget_miss(const EntryKey& key);

  // Brings an entry's usage up to date.
  void add_to(Entry& entry) const;

  bool empty() const;
  Counts peek() const;
  Counts take();
  void put_back(const Counts& counts);

 private:
  const size_t most_problems_;
  mutable std::mutex mutex_;
  Counts counts_;
};

}  // namespace gemmd
