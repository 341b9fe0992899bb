// Copies a 16-bit A into the workspace, each column to its slot in an act-order weight. The slots
// that pad a group get zeros. A block of threads takes a row, and gathers a window of it at a time
// in shared memory, so that it both reads and writes whole lines.

#include "quantized_arguments.h"
#include "synchronize.cuh"

namespace gemmd::device {

constexpr int kWindowSlots = 16384;
constexpr int kAtOnce = 16;  // The columns that a thread has in flight.
constexpr int kUnitSlots = sizeof(uint4) / sizeof(u16);

struct alignas(16) Window {
  u16 codes[kWindowSlots];
};

DEVICE void sort_row(const SortArguments& args, i64 batch, int row, Window& window) {
  const PackedLayout& layout = args.layout;
  const char* matrix = args.weights.data + batch * args.weights.batch_stride;
  const u32* order = PackedLayout::section<u32>(matrix, layout.order_offset());
  const i64 from = index_in(args.from, batch, row, 0);
  for (i64 first = 0; first < layout.slots; first += kWindowSlots) {
    const u32 count = min(layout.slots - first, i64{kWindowSlots});
    for (u32 slot = threadIdx.x; slot < count; slot += kPrepareThreads) {
      window.codes[slot] = 0;
    }
    __syncthreads();
    for (u32 start = threadIdx.x; start < layout.columns; start += kAtOnce * kPrepareThreads) {
      u32 slots[kAtOnce];
      u16 codes[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {  // Past the end, the last column is repeated.
        const u32 column = min(start + i * kPrepareThreads, layout.columns - 1U);
        slots[i] = order[column];
        codes[i] = load_code(2, args.from.data, from + column);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce && start + i * kPrepareThreads < layout.columns; ++i) {
        if (const u32 slot = slots[i] - first; slot < count) {
          window.codes[slot] = codes[i];
        }
      }
    }
    __syncthreads();
    auto* to = reinterpret_cast<uint4*>(args.to.data + 2 * index_in(args.to, batch, row, first));
    for (u32 unit = threadIdx.x; unit < count / kUnitSlots; unit += kPrepareThreads) {
      to[unit] = reinterpret_cast<const uint4*>(window.codes)[unit];
    }
    __syncthreads();
  }
}

extern "C" __global__ void __launch_bounds__(kPrepareThreads)
    gemmd_sort(const __grid_constant__ SortArguments args) {
  __shared__ Window window;
  let_next_kernel_start();
  wait_for_previous_kernel();
  for (i64 row = blockIdx.x; row < i64{args.batch} * args.rows; row += gridDim.x) {
    sort_row(args, row / args.rows, row % args.rows, window);
  }
}

}  // namespace gemmd::device
