#pragma once

// What the host and the Hopper kernels agree on. Once a release has these kernels, a change here
// needs a new kind of step.

// NVRTC knows the device files by their bare names.
#ifdef __CUDACC_RTC__
#include "arguments.h"
#else
#include "kernels/gpu/device/arguments.h"
#endif

namespace gemmd::device {

// Shared memory holds a header with the barriers and a tile of ones, the stages, and the store
// slots.
inline constexpr int kHopperHeaderBytes = 2048;
inline constexpr int kMaxStages = 32;
inline constexpr int kMaxStoreSlots = 8;
inline constexpr int kMaxSplitK = 8;
inline constexpr int kRowBytes = 128;  // Operands lie in such rows, swizzled in groups of eight.

inline constexpr int kMostChoicesOfBlock = 64;  // See own_routing.cuh.

// Of each line of packed weights. A band's 256 words are the most that a box has in a row.
inline constexpr int kPackedSpanBits = 512;

// How operands come into shared memory and results leave it. None of this needs a new compilation.
struct Pipeline {
  int stages;
  int store_slots;      // Staging buffers for each warp.
  int prefetch_stages;  // How much of B to fetch into L2 while the previous kernel ends.
  int warm_stages;      // How much more, a little at a time; see weight_prefetch.cuh.
  int constant_b;
  int box_rows_lhs;  // How much of a shared tile one block fetches for all.
  int box_rows_rhs;
  int piece_rows;  // What it asks for at once of B, where tiles span siblings.
  int tma_store;   // Whether the output's alignment lets TMA write it.
};

struct LaunchSettings {
  Schedule schedule;
  Pipeline pipeline;
};

// A CUtensorMap.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

// The tensor maps of B's gate, or of its siblings. Then, if they are packed, come each weight's
// scales' and zeros' in turn, B's first. A kernel takes as many as its problem has.
template <int kCount>
struct OtherWeights {
  TensorMap maps[kCount];
};

template <>
struct OtherWeights<0> {};

inline constexpr int kMostOtherMaps = 2 + 3 * 2;

// The first bytes of the weights that a later kernel will read; see launch.h.
struct NextWeights {
  const char* data;
  int pieces;
};

inline constexpr int kNextWeightsPieceBytes = 16 << 10;

// TMA takes several times as long to fill a row outside its tensor with zeros as to
// load one. So a box that would reach past A's last row is replaced by this one, which ends there.
// The rest of its place in the stage keeps old bytes, which reach only sums that are never stored.
// An A that is stored [K,M] has none, since its rows run along K and do need the zeros.
struct LastBox {
  int first_row;
  int rows;
  int boxes_in_tile;
};

}  // namespace gemmd::device
