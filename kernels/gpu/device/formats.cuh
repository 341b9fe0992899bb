#pragma once

// Conversions between float and the codes of every element type. A type that is known at compile
// time folds each of these to a few instructions.

#include "intrinsics.cuh"

namespace gemmd::device {

constexpr int bytes_of(int type) { return type == kF32 ? 4 : type <= kBF16 ? 2 : 1; }

struct Fp8Format {
  int mantissa_bits;
  int bias;
  float largest;
  bool fnuz;
};

constexpr Fp8Format fp8_format(int type) {
  switch (type) {
    case kE4M3:
      return {3, 7, 448, false};
    case kE5M2:
      return {2, 15, 57344, false};
    case kE4M3Fnuz:
      return {3, 8, 240, true};
    default:
      return {2, 16, 57344, true};
  }
}

DEVICE float quiet_nan() { return __uint_as_float(0x7FC00000); }
DEVICE float power_of_two(int exponent) { return __uint_as_float((exponent + 127) << 23); }

DEVICE float decode(int type, u32 code) {
  if (type == kF32 || type == kBF16) {
    return __uint_as_float(type == kF32 ? code : code << 16);
  }
  if (type == kF16) {
    return decode_f16(code);
  }
  if (type == kE5M2 || (type == kE4M3 && kConvertsOcpFp8)) {
    return decode_f16(fp8_pair_to_f16(type, code));
  }
  const Fp8Format format = fp8_format(type);
  if (format.fnuz ? code == 0x80 : (code & 0x7F) == 0x7F) {
    return quiet_nan();
  }
  const u32 bits = (code & 0x80) << 24 | (code & 0x7F) << (23 - format.mantissa_bits);
  return __uint_as_float(bits) * power_of_two(127 - format.bias);
}

DEVICE float decode_e8m0(u32 code) {
  return code == 0xFF ? quiet_nan() : __uint_as_float(max(code << 23, 0x00400000U));
}

DEVICE u32 encode_fp8(Fp8Format format, float value) {
  if (value != value) {
    return format.fnuz ? 0x80 : 0x7F;
  }
  const float size = fminf(fabsf(value), format.largest);
  const int dropped = 23 - format.mantissa_bits;
  const u32 bits = __float_as_uint(size);
  const u32 rounded = (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
  const u32 magnitude =
      size < power_of_two(1 - format.bias)
          ? __float2uint_rn(size * power_of_two(format.bias - 1 + format.mantissa_bits))
          : rounded - ((127 - format.bias) << format.mantissa_bits);
  return format.fnuz && magnitude == 0 ? 0 : magnitude | (__float_as_uint(value) >> 24 & 0x80);
}

// Two values of a type of at most 16 bits, the first in the low bits. Rounds to nearest even; FP8
// saturates.
DEVICE u32 encode_pair(int type, float first, float second) {
  if (type == kF16 || type == kBF16 || (kConvertsOcpFp8 && (type == kE4M3 || type == kE5M2))) {
    return convert_pair(type, first, second);
  }
  return encode_fp8(fp8_format(type), first) | encode_fp8(fp8_format(type), second) << 8;
}

DEVICE u32 encode(int type, float value) {
  return type == kF32 ? __float_as_uint(value) : encode_pair(type, value, 0);
}

DEVICE u32 load_code(int bytes, const void* array, i64 index) {
  if (bytes == 4) {
    return static_cast<const u32*>(array)[index];
  }
  return bytes == 2 ? static_cast<const u16*>(array)[index] : static_cast<const u8*>(array)[index];
}

DEVICE void store_code(int bytes, void* array, i64 index, u32 code) {
  if (bytes == 4) {
    static_cast<u32*>(array)[index] = code;
  } else if (bytes == 2) {
    static_cast<u16*>(array)[index] = code;
  } else {
    static_cast<u8*>(array)[index] = code;
  }
}

DEVICE float load(int type, const void* array, i64 index) {
  return decode(type, load_code(bytes_of(type), array, index));
}

DEVICE void store(int type, void* array, i64 index, float value) {
  store_code(bytes_of(type), array, index, encode(type, value));
}

// Stores neighbouring elements with one instruction for each 16 bytes, at an address aligned for
// it.
template <int kType, int kCount>
DEVICE void store_vector(void* address, const float (&values)[kCount]) {
  constexpr int kBytes = kCount * bytes_of(kType);
  u32 words[(kBytes + 3) / 4] = {};
#pragma unroll
  for (int i = 0; i < kCount; i += 2) {
    if constexpr (kType == kF32) {
      words[i] = __float_as_uint(values[i]);
      words[i + 1] = __float_as_uint(values[i + 1]);
    } else {
      const int byte = i * bytes_of(kType);
      words[byte / 4] |= encode_pair(kType, values[i], values[i + 1]) << byte % 4 * 8;
    }
  }
  if constexpr (kBytes <= 4) {
    store_code(kBytes, address, 0, words[0]);
  } else if constexpr (kBytes == 8) {
    *static_cast<uint2*>(address) = {words[0], words[1]};
  } else {
#pragma unroll
    for (int i = 0; i < kBytes / 4; i += 4) {
      static_cast<uint4*>(address)[i / 4] = {words[i], words[i + 1], words[i + 2], words[i + 3]};
    }
  }
}

// The 16 bytes that start `skew` bytes into a pair of aligned units.
DEVICE uint4 bytes_from(uint4 low, uint4 high, u32 skew) {
  u32 window[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) {
    window[i] = skew & 8 ? window[i + 2] : window[i];
  }
#pragma unroll
  for (int i = 0; i < 5; ++i) {
    window[i] = skew & 4 ? window[i + 1] : window[i];
  }
  const auto word = [&](int i) { return __funnelshift_r(window[i], window[i + 1], skew % 4 * 8); };
  return {word(0), word(1), word(2), word(3)};
}

DEVICE i64 index_in(const View& view, i64 batch, i64 row, i64 column) {
  return batch * view.batch_stride + row * view.pitch + column;
}

// An f32 scale, or 1 for an operand that has none.
DEVICE float scale_at(const View& scale, int batch, int line, int block) {
  const i64 index = index_in(scale, batch, line, block * scale.stride);
  return scale.data ? load(kF32, scale.data, index) : 1;
}

DEVICE u32 mx_code_at(const View& scale, int batch, int line, int block) {
  const i64 index = index_in(scale, batch, line, block * scale.stride);
  return scale.data ? load_code(1, scale.data, index) : 127;
}

}  // namespace gemmd::device
