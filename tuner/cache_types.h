#pragma once

#include <vector>

#include "gemmd/cache_rows.h"

namespace gemmd {

struct CacheAnswer {
  Result result;  // Without candidates.
  // The problem whose row gave the answer: a neighbour, for a nearest match.
  Problem source;
  // If result.unverified: the configs to put through Tuner::verify(), on `source`, before any runs.
  std::vector<Config> to_verify = {};
};

enum class Trust { kAny, kVerifiedOnly };

}  // namespace gemmd
