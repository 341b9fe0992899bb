#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "gemmd/device.h"
#include "gemmd/result.h"

namespace gemmd {

// The device's part of the cache's key.
struct DeviceKey {
  std::string arch;
  std::string model;
  int compute_units = 0;

  bool operator==(const DeviceKey&) const = default;
  auto operator<=>(const DeviceKey&) const = default;
};

inline DeviceKey key_of(const DeviceInfo& device) {
  return {device.arch, device.model, device.compute_units};
}

// A row in a listing. Its match is kExact.
struct CacheRow {
  DeviceKey device;
  Result result;
  int64_t tuned_at_s = 0;  // Unix time.
  int64_t used_at_s = 0;   // 0 if it never was.
};

enum class RowState {
  kAny,
  kStale,
  kPartial,
  kContended,
  kUnverified,
  kPinned,
  kRejected,  // Its winner failed a later check, so it is not served.
};

// A row must meet every condition that is given.
struct CacheFilter {
  std::optional<DeviceKey> device = std::nullopt;
  std::optional<int64_t> m = std::nullopt;
  std::optional<int64_t> n = std::nullopt;
  std::optional<int64_t> k = std::nullopt;
  std::optional<DType> dtype = std::nullopt;  // Of A or of B.
  std::optional<Layout> layout = std::nullopt;
  std::string family = {};  // The winner's.
  std::string text = {};  // Part of to_string(problem), the winner's config or the device's model.
  RowState state = RowState::kAny;
  double unused_for_s = 0;  // Neither used nor tuned for this long.
};

enum class RowOrder { kKey, kFlops, kTime, kGain, kHits, kLaunches, kTunedAt, kUsedAt };

struct CachePage {
  RowOrder order = RowOrder::kKey;
  bool descending = false;
  uint64_t offset = 0;
  uint64_t limit = 0;  // 0 is no limit.
  bool with_candidates = false;
};

struct CacheMiss {
  DeviceKey device;
  Problem problem;
  uint64_t count = 0;  // Look-ups and launches.
  int64_t seen_at_s = 0;
};

struct CacheStatus {
  std::string path;
  std::string failure = {};  // Why the file cannot be read or written; empty if all is well.
  int schema_version = 0;
  uint64_t size_bytes = 0;
  uint64_t rows = 0;
  uint64_t unsaved_rows = 0;  // Held in memory until the file can be written.
  uint64_t misses = 0;        // Distinct problems.
  uint64_t hits = 0;
  uint64_t launches = 0;
  double saved_us = 0;  // Over all launches, against the vendor's default.
};

struct ImportCounts {
  uint64_t added = 0;
  uint64_t replaced = 0;
  uint64_t kept = 0;  // The cache's own row was as good or better.
};

}  // namespace gemmd
