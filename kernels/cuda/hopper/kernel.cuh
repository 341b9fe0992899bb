#pragma once

// A Hopper kernel, but for its main loop. Two producer threads feed a ring of stages through TMA,
// and one or two consumer warpgroups multiply them. docs/kernels.md explains the words.

#include "consumer.cuh"
#include "gather.cuh"
#include "output_writer.cuh"
#include "own_routing.cuh"
#include "producer.cuh"
#include "split_k.cuh"
#include "stream_k.cuh"
#include "weight_prefetch.cuh"

namespace gemmd::device {

constexpr int kProducerOfB = 4 * kConsumers;  // A warp's number.
constexpr int kProducerOfA = kProducerOfB + 1;
constexpr bool kMaySplitK = !kStreamK && !kPingPong;
static_assert(!kHasBiasGrad || !kSwap);

DEVICE bool multicasts(const Schedule& schedule) {
  return schedule.cluster_lhs * schedule.cluster_rhs > 1;
}

// The hardware sets up one barrier at a time for a warp, so the warps share the work.
DEVICE void prepare(const Schedule& schedule, const Pipeline& pipeline, char* shared, int warp) {
  const u32 base = shared_address(shared);
  if (elect_one()) {
#pragma unroll 1
    for (int stage = warp; stage < pipeline.stages; stage += kThreads / 32) {
      full_barrier(base, stage).init(kGathers ? 1 + 32 * kGatheringWarps : 2);
      empty_barrier(base, stage)
          .init(4 * kConsumersOfTile * (schedule.cluster_lhs + schedule.cluster_rhs - 1));
    }
#pragma unroll 1
    for (int i = warp; i < kSingleUseBarriers; i += kThreads / 32) {
      Barrier{base + kStartedOffset + i * 8}.init(1);
    }
    if (kPingPong && warp < kConsumers) {
      turn_barrier(base, warp).init(4);
    }
    fence_barrier_init();
  }
  if (kHasBiasGrad && threadIdx.x < OnesTile::kBytes / 8) {
    float ones[8 / bytes_of(kRhsType)];
    for (float& one : ones) {
      one = 1;
    }
    store_vector<kRhsType>(shared + kOnesOffset + threadIdx.x * 8, ones);
    fence_for_async_reads();
  }
  __syncthreads();
  if (multicasts(schedule)) {
    sync_cluster();
  }
}

// The warps after the consumers'. One thread in each of two of them has work, or all of those that
// gather A.
DEVICE void run_producers(const GemmArguments& gemm, const Schedule& schedule,
                          const Pipeline& pipeline, const Scheduler& scheduler, const Maps& maps,
                          char* shared, int warp, Barrier started) {
  if constexpr (kLendsRegisters) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kGathers ? 56 : 40));
  }
  const Ring ring(kept_address(shared), pipeline.stages);
  const bool b_is_read_once = (kSwap ? schedule.clusters_rhs : schedule.clusters_lhs) == 1;
  constexpr bool kAllGather = kGatheringWarps == kProducerWarps;
  const int gatherer = (warp - kProducerOfA) & (kProducerWarps - 1);
  if (kGathers && gatherer < kGatheringWarps) {
    gather_a<Choose<kSwap, RhsTile, LhsTile>>(
        gemm, scheduler, ring, gatherer, [&](const Work& work, int stage, const Ring& at) {
          if constexpr (kAllGather) {
            if (warp == kProducerOfB && elect_one()) {
              WeightLoader(gemm, pipeline, maps, scheduler.position(), false)
                  .load(work.tile, {work, stage}, at);
            }
            __syncwarp();
          }
        });
  } else if (!(kGathers && kAllGather) && warp == kProducerOfB && elect_one()) {
    const WeightLoader b(gemm, pipeline, maps, scheduler.position(), b_is_read_once);
    produce_b(scheduler, pipeline, b, ring, started);
  } else if (!kGathers && warp == kProducerOfA && elect_one()) {
    const auto a = loader_of<!kSwap>(maps.a, gemm.a, pipeline, scheduler.position(), false);
    produce_a(scheduler, pipeline, a, maps, ring, started);
  }
}

// Returns whether this block is the one to finish the tile, whose sums it then has whole.
template <class AnyScheduler>
DEVICE bool join_streamed(const AnyScheduler& scheduler, const StreamKReduction& streamed,
                          const Work& work, Sums& sums) {
  if constexpr (kStreamK) {
    if (!scheduler.finishes_tile(work)) {
      streamed.give(sums);
      return false;
    }
    streamed.take(sums, scheduler.helpers(work));
  }
  return true;
}

// One tile, from its first stage to its last store.
DEVICE void consume(const GemmArguments& gemm, const Schedule& schedule, const Scheduler& scheduler,
                    Consumer& consumer, const SplitKReduction& reduction,
                    const StreamKReduction& streamed, OutputWriter& writer, const Work& work) {
  const Tile tile = work.tile;

  // Start the epilogue's loads.
  TileEpilogue epilogue = epilogue_of(gemm, work);
  const RhsScalesAndBias by_column(epilogue, tile);
  LhsScalesAndBias by_row[kSubtiles];
#pragma unroll
  for (int subtile = 0; subtile < kSubtiles; ++subtile) {
    by_row[subtile].fetch(epilogue, tile.lhs + consumer.warp_row(subtile));
    writer.prefetch_addend(epilogue, tile, consumer.warp_row(subtile));
  }

  // Multiply.
  Sums sums = {};
  consumer.wait_for_turn();
  const bool sums_rows = kHasBiasGrad && tile.rhs == 0;
  if (consumer.has_no_rows(work)) {
    consumer.pass_over(work);
  } else if (sums_rows) {
    main_loop<kHasBiasGrad>(consumer, work, sums);
  } else {
    main_loop<false>(consumer, work, sums);
  }
  if (!join_streamed(scheduler, streamed, work, sums)) {
    return;
  }
  if (kMaySplitK && schedule.split_k.value() > 1) {
    reduction.send(sums);
  }

  // Finish.
#pragma unroll
  for (int subtile = 0; subtile < kSubtiles; ++subtile) {
    if (kMaySplitK && !reduction.owns(subtile)) {
      continue;
    }
    if (kMaySplitK && schedule.split_k.value() > 1) {
      reduction.receive(sums, subtile);
    }
    const int row = consumer.warp_row(subtile);
    writer.store_rows(sums.products[subtile], epilogue, by_row[subtile], by_column, tile, row);
    if (sums_rows) {
      epilogue.store_bias_grad(sums.rows[subtile], tile.lhs + row);
    }
  }
  epilogue.publish_amax();
}

DEVICE void run_consumer(const GemmArguments& gemm, const Schedule& schedule,
                         const Pipeline& pipeline, const Scheduler& scheduler,
                         const TensorMap& map_out, const NextWeights& next, char* workspace,
                         char* shared, int warp, Barrier started) {
  if constexpr (kLendsRegisters) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kGathers ? 224 : 232));
  }
  Consumer consumer(gemm, scheduler.position(), shared, pipeline.stages, warp);
  const SplitKReduction reduction(schedule, scheduler.position(), shared, warp);
  const StreamKReduction streamed(schedule, workspace, warp);
  OutputWriter writer(gemm, pipeline, map_out,
                      shared + kHopperHeaderBytes + pipeline.stages * kStageBytes, warp);
  prefetch_first_scales(gemm, scheduler.first_work());
  if (warp == 0 && pipeline.warm_stages > 0) {
    const int skipped = first_unrequested_stage(pipeline, scheduler.first_work());
    warm_weights(gemm, pipeline, scheduler.first_work(), skipped, started);
  }
  wait_for_previous_kernel();
  for (Walk walk = scheduler.walk(); !walk.done(); walk.advance()) {
    if (const Work work = walk.work(); !consumer.leaves(work)) {
      consume(gemm, schedule, scheduler, consumer, reduction, streamed, writer, work);
    }
  }
  if (elect_one()) {
    prefetch_next_weights(next, warp);
  }
  writer.wait();
  // A block must stay while others may still signal its barriers. A split of K has seen to that.
  if (multicasts(schedule) && schedule.split_k.value() == 1) {
    sync_cluster();
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    ENTRY_POINT(const __grid_constant__ Arguments gemm,
                const __grid_constant__ LaunchSettings settings,
                const __grid_constant__ TensorMap map_a,
                const __grid_constant__ TensorMap map_last_a,
                const __grid_constant__ TensorMap map_b, const __grid_constant__ TensorMap map_out,
                const __grid_constant__ NextWeights next, const __grid_constant__ LastBox last_box,
                const __grid_constant__ OtherWeights<kOtherMaps> others, char* workspace) {
  char* const shared = shared_memory();
  const Schedule& schedule = settings.schedule;
  const Pipeline& pipeline = settings.pipeline;
  const Maps maps = {map_a,   map_last_a, map_b,
                     map_out, last_box,   reinterpret_cast<const TensorMap*>(&others)};
  const int warp = __shfl_sync(0xFFFFFFFF, threadIdx.x / 32, 0);
  if (warp == kProducerOfB && elect_one()) {
    prefetch_maps(gemm, pipeline, maps);
  }
  const Scheduler scheduler(gemm, schedule);
  if (!kIsGrouped && !kUnpacks && warp < 4) {
    prefetch_first_weights(gemm, scheduler.first_work());
  }
  prepare(schedule, pipeline, shared, warp);
  if constexpr (kIsGrouped) {
    if (routes_itself(gemm)) {
      if (warp == kProducerOfB) {
        route_own_block(gemm, scheduler, pipeline, maps);
      }
      __syncthreads();
    }
    wait_for_previous_kernel();  // Any other table of tiles is that kernel's work.
  }
  const Barrier started = {shared_address(shared) + kStartedOffset};

  if (warp >= kProducerOfB) {
    run_producers(gemm, schedule, pipeline, scheduler, maps, shared, warp, started);
  } else {
    run_consumer(gemm, schedule, pipeline, scheduler, map_out, next, workspace, shared, warp,
                 started);
  }
}

}  // namespace gemmd::device
