#pragma once

// Neighbouring elements of a row, which one instruction loads if they are aligned.

#include "formats.cuh"

namespace gemmd::device {

// They stay in words until they are used, so that a thread can have several chunks in flight.
template <int kElementBytes, int kCount>
struct alignas(kElementBytes* kCount) Chunk {
  static constexpr int kInWord = 4 / kElementBytes;

  // Zeros follow the row's end.
  static DEVICE Chunk load(const char* row, i64 k, i64 end) {
    const char* start = row + k * kElementBytes;
    if (k + kCount <= end && reinterpret_cast<u64>(start) % sizeof(Chunk) == 0) {
      return *reinterpret_cast<const Chunk*>(start);
    }
    Chunk chunk = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const u32 code = k + i < end ? load_code(kElementBytes, start, i) : 0;
      chunk.words[i / kInWord] |= code << i % kInWord * 16;
    }
    return chunk;
  }

  DEVICE u32 operator[](int i) const {
    return kInWord == 1 ? words[i] : words[i / kInWord] >> i % kInWord * 16 & 0xFFFF;
  }

  u32 words[kCount / kInWord];
};

}  // namespace gemmd::device
