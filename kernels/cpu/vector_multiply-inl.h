// The register tiles. Highway includes this once for each target.

#if defined(GEMMD_VECTOR_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMMD_VECTOR_MULTIPLY_INL_H
#undef GEMMD_VECTOR_MULTIPLY_INL_H
#else
#define GEMMD_VECTOR_MULTIPLY_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/cpu/vector_kernels.h"

// An array of vectors stays in registers only if every loop over it is unrolled.
#define GEMMD_UNROLLED _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace gemmd::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

inline constexpr int64_t kLanes = hn::MaxLanes(Floats());
// Three quarters of the registers hold sums: AVX-512 and NEON have 32, and the others 16.
inline constexpr bool kManyRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
inline constexpr int kStripRows = kManyRegisters ? 12 : 6;
inline constexpr int kDotRows = kManyRegisters ? 4 : 2;
inline constexpr int64_t kPanelColumns = 2 * kLanes;

// Sums start from zero and join the running total at the end, which keeps long sums accurate.
template <int kRows>
HWY_NOINLINE void multiply_rows(const float* strip, const float* panel, int64_t depth, Rows sums) {
  constexpr int64_t kPrefetchDistance = 16 * kPanelColumns;
  const Floats d;
  Vector left[kRows];
  Vector right[kRows];
  GEMMD_UNROLLED for (int row = 0; row < kRows; ++row) {
    left[row] = right[row] = hn::Zero(d);
    __builtin_prefetch(sums[row]);
    __builtin_prefetch(sums[row] + kLanes);
  }
  _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; ++k, panel += kPanelColumns) {
    const Vector b_left = hn::Load(d, panel);
    const Vector b_right = hn::Load(d, panel + kLanes);
    __builtin_prefetch(panel + kPrefetchDistance);
    if constexpr (kLanes == kMaxLanes) {
      __builtin_prefetch(panel + kPrefetchDistance + kLanes);
    }
    GEMMD_UNROLLED for (int row = 0; row < kRows; ++row) {
      const Vector a = hn::Set(d, strip[row * kStripPitch + k]);
      left[row] = hn::MulAdd(a, b_left, left[row]);
      right[row] = hn::MulAdd(a, b_right, right[row]);
    }
  }
  GEMMD_UNROLLED for (int row = 0; row < kRows; ++row) {
    hn::Store(left[row] + hn::Load(d, sums[row]), d, sums[row]);
    hn::Store(right[row] + hn::Load(d, sums[row] + kLanes), d, sums[row] + kLanes);
  }
}

template <int kRows = kStripRows>
void multiply(const float* strip, int64_t rows, const float* panel, int64_t depth, Rows sums) {
  if (rows == kRows) {
    multiply_rows<kRows>(strip, panel, depth, sums);
  } else if constexpr (kRows > 1) {
    multiply<kRows - 1>(strip, rows, panel, depth, sums);
  }
}

template <int kRows>
HWY_INLINE void dot_rows(Rows a, Rows b, int64_t depth, Rows sums) {
  const Floats d;
  Vector products[kRows * kDotColumns];
  GEMMD_UNROLLED for (Vector& product : products) { product = hn::Zero(d); }
  for (int64_t k = 0; k < depth; k += kLanes) {
    GEMMD_UNROLLED for (int i = 0; i < kRows * kDotColumns; ++i) {
      products[i] = hn::MulAdd(hn::Load(d, a[i / kDotColumns] + k),
                               hn::Load(d, b[i % kDotColumns] + k), products[i]);
    }
  }
  GEMMD_UNROLLED for (int i = 0; i < kRows * kDotColumns; ++i) {
    sums[i / kDotColumns][i % kDotColumns] += hn::GetLane(hn::SumOfLanes(d, products[i]));
  }
}

template <int kRows = kDotRows>
void dot(Rows a, int64_t rows, Rows b, int64_t depth, Rows sums) {
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    dot_rows<kRows>(a.from(row, 0), b, depth, sums.from(row, 0));
  }
  if constexpr (kRows > 1) {
    dot<kRows / 2>(a.from(row, 0), rows - row, b, depth, sums.from(row, 0));
  }
}

// Parting even from odd elements log2(kLanes) times over exchanges the row and the column index.
HWY_INLINE void transpose_square(Rows from, Rows to) {
  const Floats d;
  Vector square[kLanes];
  GEMMD_UNROLLED for (int i = 0; i < kLanes; ++i) { square[i] = hn::Load(d, from[i]); }
#if HWY_TARGET != HWY_SCALAR
  GEMMD_UNROLLED for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Vector parted[kLanes];
    GEMMD_UNROLLED for (int i = 0; i < kLanes / 2; ++i) {
      parted[i] = hn::ConcatEven(d, square[2 * i + 1], square[2 * i]);
      parted[i + kLanes / 2] = hn::ConcatOdd(d, square[2 * i + 1], square[2 * i]);
    }
    GEMMD_UNROLLED for (int i = 0; i < kLanes; ++i) { square[i] = parted[i]; }
  }
#endif
  GEMMD_UNROLLED for (int i = 0; i < kLanes; ++i) { hn::Store(square[i], d, to[i]); }
}

inline void transpose(Rows from, int64_t rows, int64_t columns, Rows to) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      transpose_square(from.from(row, column), to.from(column, row));
    }
  }
}

}  // namespace gemmd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
