#pragma once

// Hopper's warpgroup matrix instructions: 64 lines of lhs times a tile of rhs, over 32 bytes of K.
//
// Inline PTX cannot take a list of registers whose length varies, so settings.h spells it out:
// WGMMA_BIND has the accumulators, and WGMMA_IN0 onward the operands after them. WGMMA_WIDTHS lists
// each number of rhs's lines that the kernel multiplies, with the accumulators that it takes.

#include "settings.h"
#include "shared_tile.cuh"
#include "synchronize.cuh"

namespace gemmd::device {

constexpr int kWgmmaDepth = 32 / bytes_of(kRhsType);

// What the tensor cores add in. Products of int8 are exact.
using Accumulator = Choose<kRhsType == kInt8, int, float>;

// How wgmma is told of a tile in shared memory.
template <class OperandTile>
class Descriptor {
 public:
  static_assert(OperandTile::kPitch == kRowBytes, "wgmma is told of a 128-byte swizzle only");

  // Takes the address from which the tile's offsets count.
  DEVICE explicit Descriptor(u32 address) {
    const u64 square_stride = OperandTile::kKMajor ? 1 : kSquareBytes >> 4;
    const u64 group_stride = kSwizzlePeriodBytes >> 4;
    const u64 swizzle_128_bytes = 1;
    bits_ = (address & 0x3FFFF) >> 4 | square_stride << 16 | group_stride << 32 |
            swizzle_128_bytes << 62;
  }

  // The same tile from depth `k` of a plane on.
  DEVICE Descriptor at(int plane, int k) const {
    const u32 bytes = OperandTile::offset(plane, k);
    Descriptor moved = *this;
    moved.bits_ = bits_ >> 32 << 32 | (static_cast<u32>(bits_) + (bytes >> 4));
    return moved;
  }

  DEVICE u64 bits() const { return bits_; }

 private:
  u64 bits_;
};

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving a use of these registers across a fence or a wait.
template <int kCount>
DEVICE void fence_registers(float (&registers)[kCount]) {
#pragma unroll
  for (float& value : registers) {
    asm volatile("" : "+f"(value)::"memory");
  }
}

template <int kCount>
DEVICE void fence_registers(int (&registers)[kCount]) {
#pragma unroll
  for (int& value : registers) {
    asm volatile("" : "+r"(value)::"memory");
  }
}

// The last operands: the signs of lhs and rhs, and whether each is transposed.
#if WGMMA_INTEGERS
#define WGMMA_OPTIONS(lhs, rhs) ""
#elif WGMMA_BYTES
#define WGMMA_OPTIONS(lhs, rhs) ", 1, 1"
#else
#define WGMMA_OPTIONS(lhs, rhs) ", 1, 1, " lhs ", " rhs
#endif

// A kernel has one form of the instruction, whose types settings.h spells out.
template <int kTypeOfLhs, class Rhs, int kColumns>
constexpr void check_operands() {
  static_assert(kTypeOfLhs == (WGMMA_BYTES ? kLhsType : kRhsType) && Rhs::kType == kRhsType &&
                    bytes_of(kTypeOfLhs) == bytes_of(kRhsType),
                "a tile's type is not the instruction's");
  static_assert(kColumns <= Rhs::kLines, "the sums are wider than the right tile");
}

#define WGMMA_FROM_MEMORY(width, sums)                                                            \
  if constexpr (kWidth == width) {                                                                \
    asm volatile("{\n.reg .pred add;\nsetp.ne.b32 add, " WGMMA_IN2                                \
                 ", 0;\n"                                                                         \
                 "wgmma.mma_async.sync.aligned.m64n" #width WGMMA_K_AND_TYPES " " sums            \
                 ", " WGMMA_IN0 ", " WGMMA_IN1 ", add" WGMMA_OPTIONS(WGMMA_IN3, WGMMA_IN4) ";\n}" \
                 : WGMMA_BIND(d)                                                                  \
                 : "l"(lhs.bits()), "l"(rhs.bits()), "r"(int{add}), "n"(int{!Lhs::kKMajor}),      \
                   "n"(int{!Rhs::kKMajor}));                                                      \
  }

// It takes the first kWidth lines of rhs, and leaves the other sums as they are.
template <int kWidth = kLinesOfRhs, class Lhs, class Rhs>
DEVICE void wgmma(Accumulator (&d)[kLinesOfRhs / 2], Descriptor<Lhs> lhs, Descriptor<Rhs> rhs,
                  bool add) {
  check_operands<Lhs::kType, Rhs, kWidth>();
  WGMMA_WIDTHS(WGMMA_FROM_MEMORY)
}

#define WGMMA_FROM_REGISTERS(width, sums)                                                     \
  if constexpr (kWidth == width) {                                                            \
    asm volatile("{\n.reg .pred add;\nsetp.ne.b32 add, " WGMMA_IN5                            \
                 ", 0;\n"                                                                     \
                 "wgmma.mma_async.sync.aligned.m64n" #width WGMMA_K_AND_TYPES " " sums        \
                 ", {" WGMMA_IN0 ", " WGMMA_IN1 ", " WGMMA_IN2 ", " WGMMA_IN3 "}, " WGMMA_IN4 \
                 ", add, 1, 1, " WGMMA_IN6 ";\n}"                                             \
                 : WGMMA_BIND(d)                                                              \
                 : "r"(lhs[0]), "r"(lhs[1]), "r"(lhs[2]), "r"(lhs[3]), "l"(rhs.bits()),       \
                   "r"(int{add}), "n"(int{!Rhs::kKMajor}));                                   \
  }

// With a fragment of lhs in registers, which has the type of rhs.
template <int kWidth = kLinesOfRhs, class Rhs>
DEVICE void wgmma(Accumulator (&d)[kLinesOfRhs / 2], const u32 (&lhs)[4], Descriptor<Rhs> rhs,
                  bool add) {
  check_operands<Rhs::kType, Rhs, kWidth>();
  static_assert(bytes_of(Rhs::kType) == 2, "a fragment holds pairs of 16-bit values");
  WGMMA_WIDTHS(WGMMA_FROM_REGISTERS)
}

// With an rhs of eight lines.
template <class Lhs, class Rhs>
DEVICE void wgmma_narrow(float (&d)[4], Descriptor<Lhs> lhs, Descriptor<Rhs> rhs, bool add) {
  check_operands<Lhs::kType, Rhs, 8>();
  static_assert(Rhs::kKMajor, "eight lines are no whole square");
  asm volatile(
      "{\n.reg .pred add;\nsetp.ne.b32 add, %6, 0;\n"  //
      "wgmma.mma_async.sync.aligned.m64n8" WGMMA_K_AND_TYPES
      " {%0, %1, %2, %3}, %4, %5, add" WGMMA_OPTIONS("%7", "0") ";\n}"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "l"(lhs.bits()), "l"(rhs.bits()), "r"(int{add}), "n"(int{!Lhs::kKMajor}));
}

}  // namespace gemmd::device
