// Copies a 16-bit A into the workspace, each column to its slot in an act-order weight. The slots
// that pad a group get zeros. A block of threads takes a row, and gathers a window of it at a time
// in shared memory, so that it both reads and writes whole lines.

#include "chunk.cuh"
#include "quantized_arguments.h"
#include "settings.h"
#include "synchronize.cuh"

namespace gemmd::device {

constexpr int kUnit = sizeof(uint4) / sizeof(u16);  // Columns or slots.
constexpr int kStep = kUnit * kPrepareThreads;
constexpr int kAtOnce =
    kWindowSlots <= 2 * kStep ? 2 : 4;  // The units that a thread has in flight.

struct alignas(16) Slots {
  u32 of_columns[kUnit];
};

struct alignas(16) Window {
  u16 codes[kWindowSlots];
};

// The order's section is padded, so its last unit is whole.
DEVICE void scatter(const char* row, const Slots* order, u32 columns, u32 first, u32 count,
                    Window& window) {
  for (u32 start = threadIdx.x * kUnit; start < columns; start += kAtOnce * kStep) {
    Slots slots[kAtOnce];
    Chunk<2, kUnit> codes[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      slots[i] = order[min(start + i * kStep, columns - 1) / kUnit];
      codes[i] = Chunk<2, kUnit>::load(row, start + i * kStep, columns);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
#pragma unroll
      for (int j = 0; j < kUnit; ++j) {
        const u32 slot = slots[i].of_columns[j] - first;
        if (slot < count && start + i * kStep + j < columns) {
          window.codes[slot] = codes[i][j];
        }
      }
    }
  }
}

DEVICE void sort_row(const SortArguments& args, i64 batch, int row, Window& window) {
  const PackedLayout& layout = args.layout;
  const char* matrix = args.weights.data + batch * args.weights.batch_stride;
  const Slots* order = PackedLayout::section<Slots>(matrix, layout.order_offset());
  const char* from = args.from.data + 2 * index_in(args.from, batch, row, 0);
  auto* to = reinterpret_cast<uint4*>(args.to.data + 2 * index_in(args.to, batch, row, 0));
  auto* units = reinterpret_cast<uint4*>(window.codes);
  for (u32 column = threadIdx.x * kUnit; column < layout.columns; column += kStep) {
    prefetch_line(reinterpret_cast<const char*>(order + column / kUnit));
  }
  for (u32 first = 0; first < layout.slots; first += kWindowSlots) {
    const u32 count = min(layout.slots - first, u32{kWindowSlots});
    // A thread clears the units that it has itself copied out.
    for (u32 unit = threadIdx.x; unit < count / kUnit; unit += kPrepareThreads) {
      units[unit] = {};
    }
    __syncthreads();
    wait_for_previous_kernel();
    scatter(from, order, layout.columns, first, count, window);
    __syncthreads();
    for (u32 unit = threadIdx.x; unit < count / kUnit; unit += kPrepareThreads) {
      to[first / kUnit + unit] = units[unit];
    }
  }
}

// A grid has no more blocks than rows, so each comes to the wait.
extern "C" __global__ void __launch_bounds__(kPrepareThreads)
    gemmd_sort(const __grid_constant__ SortArguments args) {
  __shared__ Window window;
  let_next_kernel_start();
  for (i64 row = blockIdx.x; row < i64{args.batch} * args.rows; row += gridDim.x) {
    sort_row(args, row / args.rows, row % args.rows, window);
  }
}

}  // namespace gemmd::device
