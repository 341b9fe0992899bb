#pragma once

// What the launcher passes to kernels. The host's compiler and the device's both read this file,
// and the latter has no standard headers. A change to what a released kernel takes needs a new kind
// of step, or a new kPlanVersion.

namespace gemmd::device {

// These mirror gemmd's public enums, value for value.
enum Type : int { kF32, kF16, kBF16, kE4M3, kE5M2, kE4M3Fnuz, kE5M2Fnuz, kInt8, kInt4, kE2M1 };
enum ScaleMode : int { kNoScale, kTensorScale, kRowScale, kMxScale, kBlockScale };
enum ActivationKind : int { kIdentity, kRelu, kGelu, kGeluTanh, kSilu, kSwigluOai };
enum GroupingKind : int { kUngrouped, kRowGroups, kSumGroups, kDispatch, kCombine };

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

// The launcher always offers these. A kernel whose problem has none of the further operands takes
// only the GemmArguments, which are all that a client of release 0.1.0 has.
struct FusedArguments : GemmArguments {
  View gate;
  View gate_bias;
  View scale_gate;
  View pre_gate;
  View residual;
  View b2;
  View b3;
  View bias2;
  View bias3;
  int b2_column;  // Where each of B's siblings starts in the output.
  int b3_column;
};

// For a kernel that takes them.
constexpr const FusedArguments& fused(const GemmArguments& gemm) {
  return static_cast<const FusedArguments&>(gemm);
}

// A group's rows from one tile's first on, or all of its terms.
struct Group {
  int index;
  int first;
  int end;
};

// With groups of rows, `m` counts the rows of the output, and `batch` is 1.
struct GroupedArguments : FusedArguments {
  const Group* table;        // One for each tile along M, or where groups divide K, for each group.
  const int* order;          // The choices, sorted by their experts.
  const unsigned* id_words;  // The caller's ids if they are dense, for a kernel with no table.
  int words_in_id;
  int groups;
};

constexpr const GroupedArguments& grouped(const GemmArguments& gemm) {
  return static_cast<const GroupedArguments&>(gemm);
}

// Divides numbers below 2^31 by a multiplication. A division takes a GPU's thread over a hundred
// cycles, and several stand between a kernel's start and its first load.
class Divisor {
 public:
  Divisor() = default;
  constexpr explicit Divisor(unsigned value) : value_(value > 0 ? value : 1) {
    while (1ULL << shift_ < value_) {
      ++shift_;
    }
    multiplier_ = static_cast<unsigned>((((1ULL << shift_) - value_) << 32) / value_ + 1);
  }

  constexpr unsigned value() const { return value_; }
  constexpr unsigned quotient(unsigned n) const {
    return (static_cast<unsigned>(1ULL * n * multiplier_ >> 32) + n) >> shift_;
  }
  constexpr unsigned remainder(unsigned n) const { return n - quotient(n) * value_; }

 private:
  unsigned value_ = 1;
  unsigned multiplier_ = 1;
  unsigned shift_ = 0;
};

// The order in which clusters take their tiles; see scheduler.h. Its divisors count clusters.
struct TileOrder {
  Divisor matrix;
  Divisor panel;
  Divisor height;       // Of a panel: along lhs, or with groups of rows along M.
  Divisor last_height;  // Of the one that is left when the full panels are done.
  unsigned full_panels;
};

// What the tile scheduler needs to know of a launch.
struct Schedule {
  int clusters_lhs;  // How many clusters cover the output.
  int clusters_rhs;
  int cluster_lhs;  // How many tiles a cluster covers.
  int cluster_rhs;
  Divisor split_k;  // How many blocks share one tile.
  TileOrder order;
};

// As the portable and MFMA kernels take it, since those of release 0.1.0 do.
struct PaddedSchedule : Schedule {
  int unused[8] = {};
};

static_assert(sizeof(Schedule) == 80 && sizeof(PaddedSchedule) == 112);

// Sums go from one block to another in a record in the workspace, which starts with a flag.
inline constexpr int kRecordFlagBytes = 128;
constexpr int record_bytes(int sums) { return kRecordFlagBytes + 4 * sums; }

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
inline constexpr int kRepackRows = 32;      // What one block converts, with a warp along each row,
inline constexpr int kTransposeSide = 128;  // or transposes.

// The elements that a thread converts in a row. Wider stores would each fill half of a sector.
constexpr int repack_chunk(int from_bytes, int to_bytes) {
  return 16 / (from_bytes > to_bytes ? from_bytes : to_bytes);
}

// The floats by which the rows of the portable family's tile of sums are padded, against bank
// conflicts.
inline constexpr int kSumPadding = 8;

}  // namespace gemmd::device
