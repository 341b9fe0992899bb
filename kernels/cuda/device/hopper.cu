// The Hopper family: one producer thread feeds a ring of stages through the copy engine, and one or
// two consumer warpgroups multiply them on the tensor cores.
//
// A block takes tile after tile, or else its share of one tile along K. With kSwap the weights take
// the tensor cores' 64-row side, and the tokens the side that can be as narrow as 8.

#include "hopper_drain.cuh"
#include "hopper_exchange.cuh"
#include "hopper_warm.cuh"

namespace gemmd::device {

constexpr int kConsumerThreads = 128 * kConsumers;
static_assert(!kHasBiasGrad || !kSwap);

// A whole producer warpgroup is there only to give its registers to the consumers.
constexpr bool kLendsRegisters = kThreads == kConsumerThreads + 128;

DEVICE bool multicasts(const Schedule& schedule) {
  return schedule.cluster_p * schedule.cluster_q > 1;
}

DEVICE u32 cluster_tiles(const GemmArguments& gemm, const Schedule& schedule) {
  return schedule.clusters_p * schedule.clusters_q * gemm.batch;
}

// A constant B may fill stages before the previous kernel has ended. A's loads queue behind those,
// so they are kept to half of the block's work.
DEVICE int early_stages(const Schedule& schedule, const Place& place) {
  return schedule.constant_b ? min(schedule.stages, (place.k_blocks + 1) / 2) : 0;
}

DEVICE int first_unrequested_stage(const Schedule& schedule, const Place& place) {
  return min(early_stages(schedule, place) + schedule.prefetch_stages, place.k_blocks);
}

DEVICE void prepare(const Schedule& schedule, char* shared) {
  if (threadIdx.x < schedule.stages) {
    const u32 full = shared_address(shared) + threadIdx.x * 16;
    Barrier{full}.init(1);
    Barrier{full + 8}.init(4 * kConsumers * (schedule.cluster_p + schedule.cluster_q - 1));
    fence_barrier_init();
  } else if (threadIdx.x - kMaxStages < kSingleUseBarriers) {
    Barrier{shared_address(shared) + kStartedOffset + (threadIdx.x - kMaxStages) * 8}.init(1);
    fence_barrier_init();
  }
  if (kHasBiasGrad && threadIdx.x < 128) {
    float ones[8 / bytes_of(kQType)];
    for (float& one : ones) {
      one = 1;
    }
    store_vector<kQType>(shared + kOnesOffset + threadIdx.x * 8, ones);
    fence_for_async_reads();
  }
  __syncthreads();
  if (multicasts(schedule)) {
    meet_cluster();
  }
}

template <class LoaderA, class LoaderB>
DEVICE void produce(const GemmArguments& gemm, const Schedule& schedule, const Place& place,
                    const LoaderA& a, const LoaderB& b, Ring ring, Barrier started) {
  u32 index = cluster_index();
  Tile tile = tile_at(schedule, index, place.p, place.q);

  // Keep memory busy with B while the previous kernel ends.
  int loaded_early = early_stages(schedule, place);
  Ring early = ring;
  for (int i = 0; i < loaded_early; ++i, early.advance()) {
    early.full().arrive_expecting(kStageBytes);
    b.load(tile.batch, tile.n(), place.first_k_block + i, early);
  }
  for (int i = loaded_early; i < first_unrequested_stage(schedule, place); ++i) {
    b.prefetch(tile.batch, tile.n(), place.first_k_block + i);
  }
  wait_for_previous_kernel();
  started.arrive();
  // Not before the wait: the next kernel may then count on all that came before this one.
  let_next_kernel_start();

  while (true) {
    for (int i = 0; i < place.k_blocks; ++i, ring.advance()) {
      if (loaded_early > 0) {
        --loaded_early;
      } else {
        ring.wait_until_empty();
        ring.full().arrive_expecting(kStageBytes);
        b.load(tile.batch, tile.n(), place.first_k_block + i, ring);
      }
      a.load(tile.batch, tile.m(), place.first_k_block + i, ring);
    }
    index += cluster_count();
    if (index >= cluster_tiles(gemm, schedule)) {
      return;
    }
    tile = tile_at(schedule, index, place.p, place.q);
  }
}

DEVICE void consume(const GemmArguments& gemm, const Schedule& schedule, Multiplier& multiplier,
                    const Exchange& exchange, Drain& drain, Tile tile) {
  // Start the epilogue's loads.
  Epilogue epilogue(gemm, tile.batch);
  const SpreadLines spread(epilogue, tile);
  OwnLines own[kBands];
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    own[band].fetch(epilogue, tile.p + multiplier.warp_row(band));
    drain.prefetch_earlier(epilogue, tile, multiplier.warp_row(band));
  }

  // Multiply.
  Sums sums = {};
  const bool sums_rows = kHasBiasGrad && tile.q == 0;
  if (sums_rows) {
    multiplier.multiply<kHasBiasGrad>(sums, tile);
  } else {
    multiplier.multiply<false>(sums, tile);
  }
  if (schedule.split_k > 1) {
    exchange.send(sums);
  }

  // Finish.
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    if (!exchange.owns(band)) {
      continue;
    }
    if (schedule.split_k > 1) {
      exchange.receive(sums, band);
    }
    const int row = multiplier.warp_row(band);
    drain.store_rows(sums.products[band], epilogue, own[band], spread, tile, row);
    if (sums_rows) {
      epilogue.store_bias_grad(sums.rows[band], tile.p + row);
    }
  }
  epilogue.publish_amax();
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    gemmd_hopper(const __grid_constant__ GemmArguments gemm,
                 const __grid_constant__ Schedule schedule, const __grid_constant__ TensorMap map_a,
                 const __grid_constant__ TensorMap map_b,
                 const __grid_constant__ TensorMap map_out) {
  extern __shared__ __align__(1024) char shared[];
  const int warp = __shfl_sync(0xFFFFFFFF, threadIdx.x / 32, 0);
  if (threadIdx.x == kConsumerThreads) {
    prefetch_map(map_b);
    prefetch_map(map_a);
    if (schedule.tma_store) {
      prefetch_map(map_out);
    }
  }
  const Place place(schedule, gemm.k);
  prepare(schedule, shared);

  if (warp >= 4 * kConsumers) {
    if constexpr (kLendsRegisters) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    }
    const Barrier started = {shared_address(shared) + kStartedOffset};
    if (warp == 4 * kConsumers + 1 && schedule.warm_stages > 0) {
      warm_weights(gemm, schedule, place, first_unrequested_stage(schedule, place), started);
    } else if (warp == 4 * kConsumers && elect_one()) {
      const bool b_is_read_once = (kSwap ? schedule.clusters_q : schedule.clusters_p) == 1;
      const Loader<PartP> p(kSwap ? map_b : map_a, kSwap ? gemm.b : gemm.a, place.same_p,
                            place.q * schedule.box_rows_p, kSwap && b_is_read_once);
      const Loader<PartQ> q(kSwap ? map_a : map_b, kSwap ? gemm.a : gemm.b, place.same_q,
                            place.p * schedule.box_rows_q, !kSwap && b_is_read_once);
      const Ring ring(shared_address(shared), schedule.stages);
      if constexpr (kSwap) {
        produce(gemm, schedule, place, q, p, ring, started);
      } else {
        produce(gemm, schedule, place, p, q, ring, started);
      }
    }
  } else {
    if constexpr (kLendsRegisters) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    }
    Multiplier multiplier(gemm, place, shared, schedule.stages, warp);
    const Exchange exchange(schedule, place, shared, warp);
    Drain drain(gemm, schedule, map_out,
                shared + kHopperHeaderBytes + schedule.stages * kStageBytes, warp);
    prefetch_first_scales(gemm, tile_at(schedule, cluster_index(), place.p, place.q),
                          place.first_k_block);
    wait_for_previous_kernel();
    for (u32 index = cluster_index(); index < cluster_tiles(gemm, schedule);
         index += cluster_count()) {
      consume(gemm, schedule, multiplier, exchange, drain,
              tile_at(schedule, index, place.p, place.q));
    }
    drain.wait();
    // A block must stay while others may still signal its barriers. An exchange has seen to that.
    if (multicasts(schedule) && schedule.split_k == 1) {
      meet_cluster();
    }
  }
}

}  // namespace gemmd::device
