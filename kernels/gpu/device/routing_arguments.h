#pragma once

// What the host and the kernels of routing.cu agree on.

#include "arguments.h"

namespace gemmd::device {

inline constexpr int kRouteThreads = 1024;  // At most.
inline constexpr int kScanners = 256;       // The least: these threads each take a run of groups.
inline constexpr int kCombineThreads = 256;
inline constexpr int kMostGroups = 8192;

struct RouteArguments {
  View indices;  // `ends` or `ids`, as the caller gave them.
  GroupingKind grouping;
  int groups;
  int members;  // The rows, choices or terms that the groups share out.
  Divisor top_k;
  Divisor tile_m;
  int slots;     // The length of `table`, which is enough for any routing.
  Group* table;  // See GroupedArguments.
  int* order;
  int share;  // How many choices a block sorts.
};

struct CombineArguments {
  const float* products;  // A row for each choice.
  Divisor row_quads;
  View ids;
  int groups;
  View weights;
};

}  // namespace gemmd::device
