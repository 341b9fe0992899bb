#pragma once

// Arithmetic on pairs of the activations' type, with which integer codes become that type.

#include "tiles.cuh"

namespace gemmd::device {

constexpr int kCodeBits = kLhsType == kInt8 ? 8 : 4;  // Of packed weights.

// Pairs of rhs's type, each in one register.
DEVICE u32 both_halves(u32 code) { return code * 0x10001; }

// Left to itself, the compiler takes one instruction for each of the two constants.
DEVICE u32 mask_and_flip(u32 bits, u32 mask, u32 flip) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(bits) : "r"(mask), "r"(flip));
  return bits;
}

// The bits of `first` where the mask has ones, and elsewhere those of `second`.
DEVICE u32 choose_bits(u32 mask, u32 first, u32 second) {
  asm("lop3.b32 %0, %0, %1, %2, 0xE2;" : "+r"(first) : "r"(mask), "r"(second));
  return first;
}

// One half of a pair, twice. Unlike a byte permutation, this folds into the arithmetic that uses
// it.
DEVICE u32 half_twice(u32 pair, int half) {
  if (half == 0) {
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low};}" : "+r"(pair));
  } else {
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high};}" : "+r"(pair));
  }
  return pair;
}

// Before Hopper, fma is all the arithmetic that bf16 has. Adding -0 changes no product.
DEVICE u32 multiply_pairs(u32 pair, u32 factors) {
  if constexpr (kRhsType != kBF16) {
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(factors));
  } else if constexpr (__CUDA_ARCH__ >= 900) {
    asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(factors));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(both_halves(0x8000)));
  }
  return pair;
}

DEVICE u32 subtract_pairs(u32 pair, u32 terms) {
  if constexpr (kRhsType != kBF16) {
    asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(terms));
  } else if constexpr (__CUDA_ARCH__ >= 900) {
    asm("sub.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(terms));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(terms) : "r"(both_halves(0xBF80)), "r"(pair));
    pair = terms;
  }
  return pair;
}

// In the mantissa of the power of two whose last place is 1, a code adds to that number.
constexpr u32 kAnchor = kRhsType == kBF16 ? 0x4300 : 0x6400;

// The low byte of each half, less `zero`, which is exact. A signed byte counts from -128.
template <bool kSigned, bool kAnyZero>
DEVICE u32 byte_values(u32 codes, u32 zero) {
  constexpr u32 kSign = kSigned ? 0x80 : 0;
  if constexpr (kRhsType != kBF16) {
    return subtract_pairs(mask_and_flip(codes, 0x00FF00FF, both_halves(kAnchor + kSign)),
                          both_halves(kAnchor + zero));
  }
  // That mantissa has only seven bits. The eighth decides whether 128 or 256 is taken off.
  const u32 low = mask_and_flip(codes, 0x007F007F, both_halves(kAnchor));
  const u32 taken = mask_and_flip(codes, 0x00800080, both_halves(kAnchor + 0x80 - kSign));
  const u32 less_128 = subtract_pairs(low, taken);
  const float rest = static_cast<int>(zero) - 128;
  return kAnyZero ? subtract_pairs(less_128, encode_pair(kBF16, rest, rest)) : less_128;
}

// The low byte of each half, as bf16. Code 0 is a subnormal. Code 255 reads as infinity, which
// times 0 is the NaN that it means.
DEVICE u32 e8m0_values(u32 codes) {
  u32 values = __vmaxu2(codes << 7, 0x00400040);
  asm("fma.rn.bf16x2 %0, %0, %1, %0;" : "+r"(values) : "r"(0));
  return values;
}

// Two neighbours of an FP8 type that the chip converts.
DEVICE u32 fp8_values(int type, u16 codes) {
  const u32 pair = fp8_pair_to_f16(type, codes);
  return kRhsType == kBF16 ? encode_pair(kBF16, decode_f16(pair), decode_f16(pair >> 16)) : pair;
}

// Two neighbours in a plain matrix of int8.
DEVICE u32 int8_values(u16 codes) {
  return byte_values<true, false>(__byte_perm(codes, 0, 0x4140), 128);
}

}  // namespace gemmd::device
