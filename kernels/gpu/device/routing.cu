// The kernels before and after a grouped product. Whatever the caller's `ends` or `ids` hold, the
// first writes only its own arrays, and a table that is in range.

#include "epilogue.cuh"
#include "routing_arguments.h"
#include "synchronize.cuh"

namespace gemmd::device {

// How many loads a thread has in flight.
constexpr int kAtOnce = 8;

constexpr int kScannerWarps = kScanners / 32;

using End = Choose<kInt64Indices != 0, i64, int>;
using Id = Choose<kInt64Indices != 0, u64, u32>;  // So a negative one is past the last group.

DEVICE bool has_ids(const RouteArguments& args) { return args.grouping >= kDispatch; }

DEVICE const Id* address_of(const RouteArguments& args, u32 choice) {
  return reinterpret_cast<const Id*>(args.indices.data) +
         index_in(args.indices, 0, args.top_k.quotient(choice), args.top_k.remainder(choice));
}

// The choices that this block sorts. Of several blocks, the last has none.
struct Share {
  u32 first;
  u32 end;
};

DEVICE Share own_share(const RouteArguments& args) {
  const u32 first = blockIdx.x * args.share;
  return {first, min(first + args.share, static_cast<u32>(args.members))};
}

// A choice past the block's share is counted with the next group. The sum of the counts up to a
// group is then where the block's own choices of that group end.
DEVICE void count_choice(const RouteArguments& args, int* counts, u32 choice, Id id) {
  if (id < args.groups) {
    atomicAdd(&counts[static_cast<u32>(id) + (choice < own_share(args).end ? 0 : 1)], 1);
  }
}

// Many choices are bound by the instructions that each takes, so dense ones have this loop with no
// tests. Returns the thread's first choice that is left.
DEVICE u32 count_dense_choices(const RouteArguments& args, int* counts) {
  u32 first = threadIdx.x;
#pragma unroll 1
  for (; first + (kAtOnce - 1) * kRouteThreads < args.members; first += kAtOnce * kRouteThreads) {
    const Id* own = reinterpret_cast<const Id*>(args.indices.data) + first;
    Id ids[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      ids[i] = own[i * kRouteThreads];
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      count_choice(args, counts, first + i * kRouteThreads, ids[i]);
    }
  }
  return first;
}

DEVICE void count_choices(const RouteArguments& args, int* counts) {
  constexpr int kLoads = kAtOnce / 2;
  u32 first = threadIdx.x;
  if (args.indices.pitch == args.top_k.value() && blockDim.x == kRouteThreads) {
    first = count_dense_choices(args, counts);
  }
#pragma unroll 1
  for (; first < args.members; first += kLoads * blockDim.x) {
    Id ids[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const u32 choice = first + i * blockDim.x;
      ids[i] = choice < args.members ? *address_of(args, choice) : -1;
    }
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      count_choice(args, counts, first + i * blockDim.x, ids[i]);
    }
  }
}

DEVICE void read_ends(const RouteArguments& args, int* ends) {
#pragma unroll 1
  for (int group = threadIdx.x; group < args.groups; group += blockDim.x) {
    const End end = reinterpret_cast<const End*>(args.indices.data)[group];
    ends[group] = end < 0 ? 0 : end < args.members ? end : args.members;
  }
}

// Counts add up, and an end is no less than any before it.
DEVICE int join(bool adds, int earlier, int own) {
  return adds ? earlier + own : max(earlier, own);
}

// What the scanners' values come to: those before this thread's, and all of them.
struct Scan {
  int earlier;
  int whole;
};

DEVICE Scan scan(int (&totals)[kScannerWarps], int own, bool adds) {
  int earlier = 0;
  if (threadIdx.x < kScanners) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const int other = __shfl_xor_sync(0xFFFFFFFF, own, distance);
      earlier = join(adds, earlier, threadIdx.x & distance ? other : 0);
      own = join(adds, own, other);
    }
    if (threadIdx.x % 32 == 0) {
      totals[threadIdx.x / 32] = own;
    }
  }
  __syncthreads();
  int whole = 0;
#pragma unroll
  for (int warp = 0; warp < kScannerWarps; ++warp) {
    earlier = join(adds, earlier, warp < threadIdx.x / 32 ? totals[warp] : 0);
    whole = join(adds, whole, totals[warp]);
  }
  return {earlier, whole};
}

DEVICE int tiles_of(const RouteArguments& args, int members) {
  return args.grouping == kSumGroups ? 1 : members > 0 ? args.tile_m.quotient(members - 1) + 1 : 0;
}

// One scanner's groups.
struct Run {
  int first_group;
  int end_group;
  int start;  // The end of the group before them.
  int tiles;
};

// Turns counts, or ends that may be out of order, into ends.
DEVICE Run accumulate(const RouteArguments& args, int* ends, int (&totals)[kScannerWarps]) {
  const int each = (args.groups + kScanners - 1) / kScanners;
  const int first_group = min(static_cast<int>(threadIdx.x) * each, args.groups);
  const int end_group = min(first_group + each, args.groups);
  int own = 0;
#pragma unroll 1
  for (int group = first_group; group < end_group; ++group) {
    own = join(has_ids(args), own, ends[group]);
  }
  const int start = scan(totals, own, has_ids(args)).earlier;
  int tiles = 0;
#pragma unroll 1
  for (int group = first_group, first = start; group < end_group; first = ends[group++]) {
    ends[group] = join(has_ids(args), first, ends[group]);
    tiles += tiles_of(args, ends[group] - first);
  }
  return {first_group, end_group, start, tiles};
}

DEVICE void list_tiles(const RouteArguments& args, const int* ends, Run run,
                       int (&totals)[kScannerWarps]) {
  const Scan slots = scan(totals, run.tiles, true);
  int slot = slots.earlier;
  int first = run.start;
#pragma unroll 1
  for (int group = run.first_group; group < run.end_group; ++group) {
    const int end = ends[group];
    const int tiles = tiles_of(args, end - first);
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      args.table[slot++] = {group, first + tile * static_cast<int>(args.tile_m.value()), end};
    }
    first = end;
  }
#pragma unroll 1
  for (slot = slots.whole + threadIdx.x; slot < args.slots; slot += blockDim.x) {
    args.table[slot] = {0, 0, 0};
  }
}

// Within a share, the order of a group's choices is left to chance, since a row's sums do not
// depend on its place in a tile.
DEVICE void sort_share(const RouteArguments& args, int* ends) {
  const Share share = own_share(args);
#pragma unroll 1
  for (u32 choice = share.first + threadIdx.x; choice < share.end; choice += blockDim.x) {
    const Id id = *address_of(args, choice);
    if (id < args.groups) {
      args.order[max(atomicAdd(&ends[id], -1) - 1, 0)] = choice;
    }
  }
}

// The weights of the previous kernel will have pushed the ids out of L2.
DEVICE void prefetch_ids(const RouteArguments& args) {
  const Share share = own_share(args);
  const u32 choice = share.first + threadIdx.x;
  if (has_ids(args) && choice < share.end && threadIdx.x % 8 == 0) {
    prefetch_line(reinterpret_cast<const char*>(address_of(args, choice)));
  }
}

// Every block counts all the choices, so that none waits for another, and then sorts its own share
// of them. The last block lists the tiles. The loops stay rolled, since the code comes from memory
// too and most of it runs once.
extern "C" __global__ void __launch_bounds__(kRouteThreads)
    gemmd_route(const __grid_constant__ RouteArguments args) {
  __shared__ int ends[kMostGroups + 1];
  __shared__ __align__(16) int totals[2][kScannerWarps];
  let_next_kernel_start();
  prefetch_ids(args);
#pragma unroll 1
  for (int group = threadIdx.x; group <= args.groups; group += blockDim.x) {
    ends[group] = 0;
  }
  __syncthreads();
  wait_for_previous_kernel();
  if (has_ids(args)) {
    count_choices(args, ends);
  } else {
    read_ends(args, ends);
  }
  __syncthreads();
  const Run run = accumulate(args, ends, totals[0]);
  if (blockIdx.x == gridDim.x - 1) {
    list_tiles(args, ends, run, totals[1]);
  }
  if (has_ids(args)) {
    __syncthreads();
    sort_share(args, ends);
  }
}

constexpr int kTerms = kTopK < kAtOnce ? kTopK : kAtOnce;

using WeightCode = Choose<bytes_of(kRoutingWeightsType) == 4, u32, u16>;

// The routing is ready once the product has let this kernel start, but L1 may not know until it has
// ended. Going past L1 pays only where few blocks run.
constexpr int kMostEarlyBlocks = 256;

// A token's row of `ids` or `weights`, from one choice on. Past its end, it repeats the last.
template <bool kIsEarly, class Element>
DEVICE void load_routing(Element (&elements)[kTerms], const View& view, u32 token, int first) {
  const auto* row =
      reinterpret_cast<Choose<kIsEarly, const volatile Element, const Element>*>(view.data) +
      index_in(view, 0, token, 0);
#pragma unroll
  for (int j = 0; j < kTerms; ++j) {
    elements[j] = row[min(first + j, kTopK - 1)];
  }
}

// Four columns of one token, in the order of its choices.
template <bool kIsEarly>
DEVICE void add_choices(float (&sums)[4], const CombineArguments& args, u32 token, u32 quad) {
  if (!kIsEarly) {
    wait_for_previous_kernel();
  }
#pragma unroll 1
  for (int first = 0; first < kTopK; first += kTerms) {
    Id ids[kTerms];
    WeightCode weights[kTerms];
    load_routing<kIsEarly>(ids, args.ids, token, first);
    load_routing<kIsEarly>(weights, args.weights, token, first);
    if (kIsEarly) {
      wait_for_previous_kernel();
    }
    let_next_kernel_start();
    const uint4* products = reinterpret_cast<const uint4*>(args.products) +
                            (i64{token} * kTopK + first) * args.row_quads.value() + quad;
    uint4 terms[kTerms] = {};
#pragma unroll
    for (int j = 0; j < kTerms; ++j) {
      if (first + j < kTopK && ids[j] < args.groups) {
        terms[j] = load_once(products + i64{j} * args.row_quads.value());
      } else {
        weights[j] = 0;
      }
    }
#pragma unroll
    for (int j = 0; j < kTerms; ++j) {
      const u32 words[4] = {terms[j].x, terms[j].y, terms[j].z, terms[j].w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[i] += decode(kRoutingWeightsType, weights[j]) * __uint_as_float(words[i]);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(kCombineThreads)
    gemmd_combine(const __grid_constant__ Arguments gemm, const CombineArguments args) {
  const u32 index = blockIdx.x * kCombineThreads + threadIdx.x;
  const u32 token = args.row_quads.quotient(index);
  const u32 quad = args.row_quads.remainder(index);
  if (token >= gemm.m) {
    return;
  }
  float sums[4] = {};
  if (gridDim.x <= kMostEarlyBlocks) {
    add_choices<true>(sums, args, token, quad);
  } else {
    add_choices<false>(sums, args, token, quad);
  }
  const Epilogue::Line columns[4] = {};
  Epilogue(gemm, 0, gemm.n).store_four(sums, sums, columns, token, 4 * quad);
}

}  // namespace gemmd::device
