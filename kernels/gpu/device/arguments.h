#pragma once

// What the launcher passes to kernels. The host's compiler and the device's both read this file,
// and the latter has no standard headers. A change here needs a new kPlanVersion.

namespace gemmd::device {

// These mirror gemmd's public enums, value for value.
enum Type : int { kF32, kF16, kBF16, kE4M3, kE5M2, kE4M3Fnuz, kE5M2Fnuz };
enum ScaleMode : int { kNoScale, kTensorScale, kRowScale, kMxScale, kBlockScale };
enum ActivationKind : int { kIdentity, kRelu, kGelu, kGeluTanh };

// As gemmd::Operand: distances count elements.
struct View {
  char* data;
  long long pitch;
  long long batch_stride;
  long long stride;
};

struct GemmArguments {
  int m;
  int n;
  int k;
  int batch;
  View a;  // If it is split into planes, each counts as one matrix of the batch.
  View b;
  View out;
  View bias;
  View bias_grad;
  View scale_a;
  View scale_b;
  View pre_activation;
  const float* scale_out;
  unsigned* amax;
  float alpha;
  float beta;
};

// The settings of a tiled kernel that need no new compilation. P is the side of the tile that the
// tensor cores take in rows of 64, and Q the other: M and N, or N and M when operands are swapped.
struct Schedule {
  int clusters_p;  // How many clusters cover the output.
  int clusters_q;
  int cluster_p;  // How many tiles a cluster covers.
  int cluster_q;
  int split_k;  // How many blocks of a cluster share one tile.
  int group;    // How many clusters along P are walked together, so that they share Q in L2.
  int stages;
  int store_slots;      // Staging buffers for each warp.
  int prefetch_stages;  // How much of B to fetch into L2 while the previous kernel ends.
  int warm_stages;      // How much more, a little at a time; see hopper_warm.cuh.
  int constant_b;
  int box_rows_p;  // How much of a shared tile one block fetches for all.
  int box_rows_q;
  int tma_store;  // Whether the output's alignment lets the copy engine write it.
};

// A CUtensorMap.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

struct RepackArguments {
  View from;
  const char* from_end;
  View to;
  View scale;  // E8M0 bytes to multiply in, if any.
  int rows;    // Of the source, as it is stored.
  int columns;
  int batch;
  int column_blocks;
  int follows_repack;   // Whether the kernel before it on the stream repacks the other operand.
  int precedes_repack;  // Whether the one after it does.
};

inline constexpr int kRepackThreads = 256;
inline constexpr int kRepackRows = 32;  // What one block converts,
inline constexpr int kRepackRowBytes = 512;
inline constexpr int kTransposeSide = 128;  // or transposes.

// The shared memory of the Hopper family: barriers, a tile of ones, the stages, the store slots.
inline constexpr int kMaxStages = 32;
inline constexpr int kHopperHeaderBytes = 2048;
inline constexpr int kMaxStoreSlots = 8;
inline constexpr int kMaxSplitK = 8;

// The floats by which the rows of the portable family's tile of sums are padded, against bank
// conflicts.
inline constexpr int kSumPadding = 8;

struct ReferenceArguments {
  GemmArguments gemm;
  Type a_type;
  Type b_type;
  Type out_type;
  Type bias_type;
  int a_is_k_major;
  int b_is_k_major;
  ScaleMode scale;
  ActivationKind activation;
  float* out;  // Dense and unrounded, as are the next three. Null if not wanted.
  float* pre_activation;
  float* bias_grad;
  unsigned* amax;
};

inline constexpr int kCheckThreads = 256;
inline constexpr int kReferenceTile = 128;
inline constexpr int kCompareTile = 64;

struct Squares {
  double error;
  double reference;
};

struct Summary {
  Squares all;
  double rounding_squares;
  double worst_line_ratio;  // Of its squares, for the worst row or column that is long enough.
};

inline constexpr int kShortestLine = 16;

struct CompareArguments {
  View got;
  const float* want;
  Type type;
  int rows;
  int columns;
  int batch;
  int activated;
  Squares* row_squares;
  Squares* column_squares;
  Summary* summary;
};

}  // namespace gemmd::device
