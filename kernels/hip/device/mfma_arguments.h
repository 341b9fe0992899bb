#pragma once

// What the host and the MFMA kernels agree on. A change here needs a new kPlanVersion.

namespace gemmd::device {

inline constexpr int kWaveLanes = 64;

// A stage in LDS holds the same stretch of K for every line (a row of A or a column of B) of a
// tile, in chunks of what one lane reads at once.
inline constexpr int kChunkBytes = 16;
inline constexpr int kLineChunks = 8;
inline constexpr int kLineBytes = kLineChunks * kChunkBytes;

// Where a chunk lies, in chunks. The lanes that LDS serves in one cycle then use different banks,
// for instructions of either side, and with 32 banks or gfx950's 64.
constexpr int chunk_place(int line, int chunk) {
  return line * kLineChunks + (chunk ^ line % kLineChunks ^ line / 16 % 2);
}

// Block i runs on XCD i % xcds, and each XCD has an L2 of its own. This numbers the blocks so that
// an XCD's are consecutive, and so work on tiles that share operands.
constexpr unsigned place_on_xcd(unsigned block, unsigned blocks, unsigned xcds) {
  const unsigned xcd = block % xcds;
  const unsigned longer = blocks % xcds;
  return xcd * (blocks / xcds) + (xcd < longer ? xcd : longer) + block / xcds;
}

// Where split-K keeps its sums: for each split and row of the batch, the columns in fours and then
// four floats of which the first is A's row sum.
struct Partials {
  float* data;
  long long row_quads;
};

inline constexpr int kReduceThreads = 256;

}  // namespace gemmd::device
