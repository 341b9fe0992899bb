// The Hopper family: one producer thread feeds a ring of stages through the copy engine, and one or
// two consumer warpgroups multiply them on the tensor cores.
//
// A persistent block takes tile after tile. Otherwise a block takes one tile, or its share of one
// along K. With kSwap the weights take the tensor cores' 64-row side and the tokens the side that
// can be as narrow as 8.

#include "hopper_drain.cuh"
#include "hopper_multiply.cuh"
#include "hopper_warm.cuh"
#include "sum_tile.cuh"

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

DEVICE int early_stages(const Schedule& schedule, const Place& place) {
  return schedule.constant_b ? min(schedule.EXPERIMENT & 128 ? 1 : schedule.stages, place.k_blocks)
                             : 0;
}

DEVICE void prepare(const Schedule& schedule, char* shared) {
  if (threadIdx.x < schedule.stages) {
    const u32 full = shared_address(shared) + threadIdx.x * 16;
    Barrier{full}.init(1);
    Barrier{full + 8}.init(4 * kConsumers * (schedule.cluster_p + schedule.cluster_q - 1));
    fence_barrier_init();
  }
  if (threadIdx.x == kMaxStages) {
    Barrier{shared_address(shared) + kStartedOffset}.init(1);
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

  const auto rotation = [&] {
    const int side = kTileN * (kSwap ? schedule.cluster_p : schedule.cluster_q);
    return schedule.EXPERIMENT & 8 ? (tile.n() / side * 5) % place.k_blocks : 0;
  };
  int rot = rotation();
  const auto kb = [&](int i) {
    return place.first_k_block + (i + rot >= place.k_blocks ? i + rot - place.k_blocks : i + rot);
  };
  // Keep memory busy with B while the previous kernel ends.
  int loaded_early = early_stages(schedule, place);
  Ring early = ring;
  for (int i = 0; i < loaded_early; ++i, early.advance()) {
    early.full().arrive_expecting(kStageBytes);
    b.load(tile.batch, tile.n(), kb(i), early);
  }
  if (schedule.EXPERIMENT & 1)
    let_next_kernel_start();
  wait_for_previous_kernel();
  started.arrive();
  if (!(schedule.EXPERIMENT & 4))
    let_next_kernel_start();

  while (true) {
    rot = rotation();
    for (int i = 0; i < place.k_blocks; ++i, ring.advance()) {
      if (loaded_early > 0) {
        --loaded_early;
      } else {
        ring.wait_until_empty();
        ring.full().arrive_expecting(kStageBytes);
        b.load(tile.batch, tile.n(), kb(i), ring);
      }
      a.load(tile.batch, tile.m(), kb(i), ring);
      if (schedule.EXPERIMENT & 256) {
        const int ahead = schedule.EXPERIMENT & 1024 ? 12 : 4;
        if (i == schedule.stages - 1)
          for (int j = 1; j < ahead && i + j < place.k_blocks; ++j)
            b.prefetch(tile.batch, tile.n(), kb(i + j));
        if (i >= schedule.stages - 1 && i + ahead < place.k_blocks)
          b.prefetch(tile.batch, tile.n(), kb(i + ahead));
      }
    }
    index += cluster_count();
    if (!kPersistent || index >= cluster_tiles(gemm, schedule)) {
      break;
    }
    tile = tile_at(schedule, index, place.p, place.q);
  }
  let_next_kernel_start();
}

DEVICE void compute_tile(Multiplier& multiplier, Tile tile, Sums& sums) {
  if (kHasBiasGrad && tile.q == 0) {
    multiplier.multiply<kHasBiasGrad>(sums, tile);
  } else {
    multiplier.multiply<false>(sums, tile);
  }
}

DEVICE void consume_many_tiles(const GemmArguments& gemm, const Schedule& schedule,
                               const Place& place, Multiplier& multiplier, Drain drain) {
  for (u32 index = cluster_index(); index < cluster_tiles(gemm, schedule);
       index += cluster_count()) {
    const Tile tile = tile_at(schedule, index, place.p, place.q);
    Epilogue epilogue(gemm, tile.batch);
    const SpreadLines spread(epilogue, tile);
    OwnLines own[kBands];
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      own[band].fetch(epilogue, tile.p + multiplier.warp_row(band));
    }
    Sums sums = {};
    compute_tile(multiplier, tile, sums);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      const int row = multiplier.warp_row(band);
      drain.store_rows(sums.products[band], epilogue, own[band], spread, tile, row);
      if (kHasBiasGrad && tile.q == 0 && threadIdx.x % 4 == 0) {
        epilogue.store_bias_grad(sums.rows[band][0], tile.p + row + fragment_row(0));
        epilogue.store_bias_grad(sums.rows[band][2], tile.p + row + fragment_row(2));
      }
    }
    epilogue.publish_amax();
  }
  drain.wait();
}

DEVICE void consume_one_tile(const GemmArguments& gemm, const Schedule& schedule,
                             const Place& place, Multiplier& multiplier, char* stages) {
  const Tile tile = tile_at(schedule, cluster_index(), place.p, place.q);
  Epilogue epilogue(gemm, tile.batch);
  Epilogue::Line columns[4];
  SumTile::fetch_columns(columns, epilogue, tile);
  Sums sums = {};
  compute_tile(multiplier, tile, sums);

  // The sums take the place of the stages, once every consumer has done with those.
  SumTile sum_tile(stages);
  sync_first_threads<kConsumerThreads>();
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    sum_tile.put(sums.products[band], multiplier.warp_row(band), 0);
    if constexpr (kHasBiasGrad) {
      sum_tile.put_row_sums(sums.rows[band], multiplier.warp_row(band));
    }
  }
  sync_cluster();
  const Sharers sharers = {schedule.split_k, place.split, place.q * schedule.cluster_p + place.p,
                           schedule.cluster_p * schedule.cluster_q};
  sum_tile.finish<kConsumerThreads>(gemm, epilogue, columns, tile, sharers);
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
  }
  const Place place(schedule, gemm.k);
  prepare(schedule, shared);

  if (warp >= 4 * kConsumers) {
    if constexpr (kLendsRegisters) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    }
    const bool b_is_read_once =
        (kSwap ? schedule.clusters_q : schedule.clusters_p) == 1 && !(schedule.EXPERIMENT & 2);
    const Barrier started = {shared_address(shared) + kStartedOffset};
    if (warp == 4 * kConsumers + 1) {
      const Tile tile = tile_at(schedule, cluster_index(), place.p, place.q);
      if (schedule.EXPERIMENT & 16)
        warm_weights<2>(gemm, schedule, place, tile, early_stages(schedule, place),
                        l2_policy(b_is_read_once), started);
      else if (schedule.EXPERIMENT & 32)
        warm_weights<8>(gemm, schedule, place, tile, early_stages(schedule, place),
                        l2_policy(b_is_read_once), started);
      else
        warm_weights<4>(gemm, schedule, place, tile, early_stages(schedule, place),
                        l2_policy(b_is_read_once), started);
    } else if (warp == 4 * kConsumers && elect_one()) {
      const Loader<PartP> p(kSwap ? map_b : map_a, kSwap ? gemm.b : gemm.a, place.same_p, place.q,
                            kSwap && b_is_read_once);
      const Loader<PartQ> q(kSwap ? map_a : map_b, kSwap ? gemm.a : gemm.b, place.same_q, place.p,
                            !kSwap && b_is_read_once);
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
    char* stages = shared + kHopperHeaderBytes;
    wait_for_previous_kernel();
    if constexpr (kPersistent) {
      char* slots =
          stages + schedule.stages * kStageBytes + warp * schedule.store_slots * kStoreSlotBytes;
      consume_many_tiles(gemm, schedule, place, multiplier, Drain(gemm, schedule, map_out, slots));
    } else {
      consume_one_tile(gemm, schedule, place, multiplier, stages);
    }
    // A block must stay while others may still signal its barriers or read its sums.
    if (multicasts(schedule) || schedule.split_k > 1) {
      meet_cluster();
    }
  }
}

}  // namespace gemmd::device
