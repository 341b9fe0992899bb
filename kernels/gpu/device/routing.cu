// The kernels before and after a grouped product. Whatever the caller's `ends` or `ids` hold, the
// first writes only its own arrays, and a table that is in range.

#include "epilogue.cuh"
#include "routing_arguments.h"
#include "synchronize.cuh"

namespace gemmd::device {

// How many loads a thread has in flight.
constexpr int kAtOnce = 8;

// The threads that each take a run of groups.
constexpr int kScanners = 64;

template <class Index>
DEVICE Index index_at(const RouteArguments& args, int row, int column) {
  return reinterpret_cast<const Index*>(args.indices.data)[index_in(args.indices, 0, row, column)];
}

// Gives `visit` this thread's share of the choices, each with its expert or -1. Many dense ones are
// bound by the instructions that each takes, so those have a loop with no tests.
template <class Index, class Visit>
DEVICE void for_each_choice(const RouteArguments& args, Visit visit) {
  const auto visit_id = [&](u32 choice, Index id) {
    visit(choice, static_cast<u64>(id) < args.groups ? static_cast<int>(id) : -1);
  };
  const u32 members = args.members;
  const bool is_dense = args.indices.pitch == args.top_k.value() && blockDim.x == kRouteThreads;
  u32 first = threadIdx.x;
#pragma unroll 1
  for (; is_dense && first + (kAtOnce - 1) * kRouteThreads < members;
       first += kAtOnce * kRouteThreads) {
    const Index* own = reinterpret_cast<const Index*>(args.indices.data) + first;
    Index ids[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      ids[i] = own[i * kRouteThreads];
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      visit_id(first + i * kRouteThreads, ids[i]);
    }
  }
#pragma unroll 2
  for (; first < members; first += blockDim.x) {
    visit_id(first, index_at<Index>(args, args.top_k.quotient(first), args.top_k.remainder(first)));
  }
}

// Leaves in `ends` each group's count of choices, or else its own end brought into range.
template <class Index>
DEVICE void read_routing(const RouteArguments& args, int* ends) {
  const bool has_ids = args.grouping >= kDispatch;
  for (int group = threadIdx.x; group < args.groups; group += blockDim.x) {
    const i64 end = has_ids ? 0 : index_at<Index>(args, 0, group);
    ends[group] = end < 0 ? 0 : end < args.members ? end : args.members;
  }
  __syncthreads();
  if (has_ids) {
    for_each_choice<Index>(args, [&](u32 /*choice*/, int expert) {
      if (expert >= 0) {
        atomicAdd(&ends[expert], 1);
      }
    });
  }
  __syncthreads();
}

// What the values of the scanners before this thread come to, where 0 is neutral. For the other
// threads that is the whole.
template <class Join>
DEVICE int scan(int* totals, int value, Join join) {
  if (threadIdx.x < kScanners) {
    totals[threadIdx.x] = value;
  }
  __syncthreads();
  int earlier = 0;
#ifdef __CUDACC_RTC__
#pragma unroll
#else
#pragma unroll 4  // AMD's chips have too few registers for a mask of lanes for each.
#endif
  for (int i = 0; i < kScanners; ++i) {
    earlier = join(earlier, i < threadIdx.x ? totals[i] : 0);
  }
  return earlier;
}

// Turns what read_routing() left into each group's end, and lists the tiles.
template <class Join>
DEVICE void list_tiles(const RouteArguments& args, int* ends, int (&totals)[2][kScanners],
                       Join join) {
  const int each = (args.groups + kScanners - 1) / kScanners;
  const int first_group = min(static_cast<int>(threadIdx.x) * each, args.groups);
  const int end_group = min(first_group + each, args.groups);
  int own = 0;
  for (int group = first_group; group < end_group; ++group) {
    own = join(own, ends[group]);
  }
  const int start = scan(totals[0], own, join);
  const auto tiles_of = [&](int members) -> int {
    return args.grouping == kSumGroups ? 1
           : members > 0               ? args.tile_m.quotient(members - 1) + 1
                                       : 0;
  };
  int tiles = 0;
  for (int group = first_group, first = start; group < end_group; first = ends[group++]) {
    ends[group] = join(first, ends[group]);
    tiles += tiles_of(ends[group] - first);
  }

  int slot = scan(totals[1], tiles, [](int earlier, int own) { return earlier + own; });
  if (blockIdx.x > 0) {
    return;
  }
  for (int group = first_group, first = start; group < end_group; first = ends[group++]) {
    for (int tile = 0; tile < tiles_of(ends[group] - first); ++tile) {
      args.table[slot++] = {group, first + tile * static_cast<int>(args.tile_m.value()),
                            ends[group]};
    }
  }
  if (threadIdx.x >= kScanners) {
    for (slot += threadIdx.x - kScanners; slot < args.slots; slot += blockDim.x - kScanners) {
      args.table[slot] = {0, 0, 0};
    }
  }
}

// Counts add up, and an end is no less than any before it. A group's choices are in an order that
// is left to chance, since a row's sums do not depend on its place in a tile.
template <class Index>
DEVICE void route(const RouteArguments& args, int* ends, int (&totals)[2][kScanners]) {
  read_routing<Index>(args, ends);
  if (args.grouping < kDispatch) {
    list_tiles(args, ends, totals, [](int earlier, int own) { return max(earlier, own); });
    return;
  }
  list_tiles(args, ends, totals, [](int earlier, int own) { return earlier + own; });
  __syncthreads();
  for_each_choice<Index>(args, [&](u32 choice, int expert) {
    if (expert >= 0 && (expert & gridDim.x - 1) == blockIdx.x) {
      args.order[max(atomicAdd(&ends[expert], -1) - 1, 0)] = choice;
    }
  });
}

// Every block counts all the choices, so that none waits for another, and then sorts those of its
// own experts. The blocks are a power of two.
extern "C" __global__ void __launch_bounds__(kRouteThreads) gemmd_route(const RouteArguments args) {
  __shared__ int ends[kMostGroups];
  __shared__ __align__(16) int totals[2][kScanners];
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (args.index_bytes == 8) {
    route<i64>(args, ends, totals);
  } else {
    route<int>(args, ends, totals);
  }
}

struct alignas(16) FourSums {
  float values[4];
};

using WeightCode = Choose<bytes_of(kRoutingWeightsType) == 4, u32, u16>;

// The routing is ready once the product has let this kernel start, but L1 may not know until it has
// ended. Going past L1 pays only where few blocks run.
constexpr int kMostEarlyBlocks = 256;

template <class Element>
DEVICE Element load_routing(const Element* array, i64 index, bool is_early) {
  return is_early ? static_cast<const volatile Element*>(array)[index] : array[index];
}

DEVICE bool has_expert(const CombineArguments& args, u32 token, int choice, bool is_early) {
  const i64 at = index_in(args.ids, 0, token, choice);
  const u64 id = args.id_bytes == 8
                     ? load_routing(reinterpret_cast<const u64*>(args.ids.data), at, is_early)
                     : load_routing(reinterpret_cast<const u32*>(args.ids.data), at, is_early);
  return id < args.groups;
}

// Each thread adds up four columns of one token, in the order of its choices.
extern "C" __global__ void __launch_bounds__(kCombineThreads)
    gemmd_combine(const __grid_constant__ Arguments gemm, const CombineArguments args) {
  const u32 index = blockIdx.x * kCombineThreads + threadIdx.x;
  const u32 token = args.row_quads.quotient(index);
  const u32 quad = args.row_quads.remainder(index);
  if (token >= gemm.m) {
    return;
  }
  const bool is_early = gridDim.x <= kMostEarlyBlocks;
  if (!is_early) {
    wait_for_previous_kernel();
  }
  float sums[4] = {};
#pragma unroll 1
  for (int first = 0; first < args.top_k; first += kAtOnce) {
    const i64 choice = i64{token} * args.top_k + first;
    bool counts[kAtOnce];
    u32 weights[kAtOnce];
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      const bool exists = first + j < args.top_k;
      counts[j] = exists && has_expert(args, token, first + j, is_early);
      const i64 at = index_in(args.weights, 0, token, first + j);
      weights[j] = exists ? load_routing(reinterpret_cast<const WeightCode*>(args.weights.data), at,
                                         is_early)
                          : 0;
    }
    if (is_early) {
      wait_for_previous_kernel();
    }
    let_next_kernel_start();
    const FourSums* products = reinterpret_cast<const FourSums*>(args.products) + quad;
    FourSums terms[kAtOnce] = {};
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      if (counts[j]) {
        terms[j] = products[(choice + j) * args.row_quads.value()];
      }
    }
#pragma unroll
    for (int j = 0; j < kAtOnce; ++j) {
      const float weight = counts[j] ? decode(kRoutingWeightsType, weights[j]) : 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[i] += weight * terms[j].values[i];
      }
    }
  }
  const Epilogue::Line columns[4] = {};
  Epilogue(gemm, 0, gemm.n).store_four(sums, sums, columns, token, 4 * quad);
}

}  // namespace gemmd::device
