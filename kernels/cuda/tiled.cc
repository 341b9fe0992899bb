#include "kernels/cuda/tiled.h"

#include <array>
#include <limits>

#include "kernels/cuda/next_weights.h"
#include "kernels/cuda/steps.h"
#include "kernels/gpu/settings_table.h"
#include "kernels/rounding.h"

namespace gemmd::cuda {
namespace {

const SettingsTable<TiledRule> kTiledTable(
    "tiled", {{"uses_tma", &TiledRule::uses_tma, 0, 1},
              {"swap", &TiledRule::swap, 0, 1},
              {"tile_p", &TiledRule::tile_p, 8, 256},
              {"tile_q", &TiledRule::tile_q, 8, 256},
              {"tile_k", &TiledRule::tile_k, 64, 1024},
              {"planes", &TiledRule::planes, 1, 3},
              {"cluster_p", &TiledRule::cluster_p, 1, 8},
              {"cluster_q", &TiledRule::cluster_q, 1, 8},
              {"split_k", &TiledRule::split_k, 1, device::kMaxSplitK},
              {"group", &TiledRule::group, 1, 64},
              {"stages", &TiledRule::stages, 2, device::kMaxStages},
              {"prefetch_stages", &TiledRule::prefetch_stages, 0, 256},
              {"warm_stages", &TiledRule::warm_stages, 0, 256},
              {"store_slots", &TiledRule::store_slots, 0, device::kMaxStoreSlots},
              {"store_q", &TiledRule::store_q, 0, 64},
              {"max_k", &TiledRule::max_k, 0, std::numeric_limits<int>::max()}});

constexpr int kSwizzleBytes = 128;

CUtensorMapSwizzle swizzle_for(int row_bytes) {
  switch (row_bytes) {
    case 128:
      return CU_TENSOR_MAP_SWIZZLE_128B;
    case 64:
      return CU_TENSOR_MAP_SWIZZLE_64B;
    case 32:
      return CU_TENSOR_MAP_SWIZZLE_32B;
    default:
      return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

// Only an f32 is ever added to, so the other types travel as integers.
CUtensorMapDataType element_for(int bytes) {
  if (bytes == 4) {
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  }
  return bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

CUtensorMap tensor_map(const Operand& operand, const Extent& extent, int planes, int box_columns,
                       int box_rows) {
  const bool single = operand.batch_stride == 0;
  const auto size = [](int64_t value) { return static_cast<cuuint64_t>(value); };
  const std::array sizes = {size(extent.columns), size(extent.rows),
                            size(single ? 1 : extent.batch * planes)};
  const std::array strides = {
      size(operand.pitch * extent.element_bytes),
      size((single ? operand.pitch : operand.batch_stride) * extent.element_bytes)};
  const std::array box = {static_cast<cuuint32_t>(box_columns), static_cast<cuuint32_t>(box_rows),
                          1U};
  const std::array steps = {1U, 1U, 1U};
  CUtensorMap map;
  check(driver().cuTensorMapEncodeTiled(
            &map, element_for(extent.element_bytes), sizes.size(), operand.data, sizes.data(),
            strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
            swizzle_for(box_columns * extent.element_bytes), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe an operand to the copy engine");
  return map;
}

class TiledStep : public LoadedStep {
 public:
  TiledStep(Context& context, const Step& step)
      : context_(context), rule_(kTiledTable.read(step.rule)) {
    launch_ = {.function = context.function(
                   step.code, rule_.uses_tma ? "gemmd_hopper" : "gemmd_portable", true),
               .threads = step.block_threads,
               .shared_memory_bytes = step.shared_memory_bytes,
               .cluster_blocks = rule_.cluster_p * rule_.cluster_q * rule_.split_k,
               .overlaps = true};
    if (rule_.uses_tma) {
      resident_clusters_ = Context::resident_clusters(launch_);
      if (resident_clusters_ == 0) {
        fail(ErrorCode::kUnsupported, "a cluster of {} blocks does not fit this GPU",
             launch_.cluster_blocks);
      }
    }
  }

  std::optional<std::string> refusal(const Gemm& gemm) const override {
    const Problem& p = gemm.problem;
    for (const Role role : {Role::kA, Role::kB}) {
      if (auto reason = misalignment(p, role)) {
        return reason;
      }
    }
    if (rule_.uses_tma && p.flops() == 0) {
      return "the copy engine cannot describe an empty operand";
    }
    if (rule_.max_k != 0 && p.k > rule_.max_k) {
      return fmt::format("the plan is accurate up to a K of {}, but the call has {}", rule_.max_k,
                         p.k);
    }
    return std::nullopt;
  }

  void launch(const Gemm& gemm, void* /*workspace*/, Stream stream) const override {
    if (gemm.amax.data != nullptr) {
      check(driver().cuMemsetD8Async(device_address(gemm.amax.data), 0, sizeof(float),
                                     static_cast<CUstream>(stream)),
            "clear amax");
    }
    const device::Schedule schedule = schedule_for(gemm);
    int64_t clusters = int64_t{schedule.clusters_p} * schedule.clusters_q * gemm.problem.batch;
    if (rule_.uses_tma && rule_.split_k == 1) {
      clusters = std::min<int64_t>(clusters, resident_clusters_);
    }
    Launch launch = launch_;
    launch.blocks = clusters * launch.cluster_blocks;
    if (rule_.uses_tma) {
      launch_hopper(launch, gemm, schedule, static_cast<CUstream>(stream));
    } else {
      context_.launch(launch, stream, arguments_of(gemm), schedule);
    }
  }

 private:
  void launch_hopper(const Launch& launch, const Gemm& gemm, const device::Schedule& schedule,
                     CUstream stream) const {
    if (gemm.constant_b) {
      announce_weights(gemm, stream);
    }
    context_.launch(launch, stream, arguments_of(gemm), schedule, input_map(gemm, Role::kA),
                    input_map(gemm, Role::kB),
                    schedule.tma_store ? output_map(gemm) : CUtensorMap{}, device::NextWeights{});
    if (gemm.constant_b) {
      await_next_weights(stream);
    }
  }

  device::Schedule schedule_for(const Gemm& gemm) const {
    const Problem& p = gemm.problem;
    // With no columns there is still a bias gradient to write.
    const int64_t n = std::max<int64_t>(p.n, 1);
    const auto clusters = [](int64_t size, int tile, int cluster) {
      return static_cast<int>(ceil_div(size, int64_t{tile} * cluster));
    };
    // The copy engine writes whole units of 16 bytes, even at the end of a row.
    const bool whole_units = p.out_alignment == kMaxAlignmentBytes &&
                             p.n * size_bytes(p.out_dtype) % kMaxAlignmentBytes == 0;
    const int clusters_p = clusters(rule_.swap ? n : p.m, rule_.tile_p, rule_.cluster_p);
    const int clusters_q = clusters(rule_.swap ? p.m : n, rule_.tile_q, rule_.cluster_q);
    return {.clusters_p = clusters_p,
            .clusters_q = clusters_q,
            .cluster_p = rule_.cluster_p,
            .cluster_q = rule_.cluster_q,
            .split_k = device::Divisor(rule_.split_k),
            .order = device::tile_order(clusters_p, clusters_q, rule_.group),
            .stages = rule_.stages,
            .store_slots = rule_.store_slots,
            .prefetch_stages = rule_.prefetch_stages,
            .warm_stages = rule_.warm_stages,
            .constant_b = gemm.constant_b,
            .box_rows_p = box_rows(p, rule_.swap ? Role::kB : Role::kA),
            .box_rows_q = box_rows(p, rule_.swap ? Role::kA : Role::kB),
            .tma_store = whole_units};
  }

  // The blocks that share a tile each fetch an equal slice, in whole groups of eight rows. Where it
  // does not divide so, some fetch nothing.
  int box_rows(const Problem& p, Role role) const {
    const bool is_p = (role == Role::kB) == (rule_.swap != 0);
    const bool k_major = role == Role::kA ? p.a_is_k_major() : p.b_is_k_major();
    const int lines = is_p ? rule_.tile_p : rule_.tile_q;
    const int rows = k_major ? lines : kSwizzleBytes / 2;
    int slices = is_p ? rule_.cluster_q : rule_.cluster_p;
    while (rows / 8 % slices != 0) {
      --slices;
    }
    return rows / slices;
  }

  CUtensorMap input_map(const Gemm& gemm, Role role) const {
    const Extent extent = extent_of(gemm.problem, role);
    const int box_columns = std::min(kSwizzleBytes / extent.element_bytes, rule_.tile_k);
    return tensor_map(gemm[role], extent, rule_.planes, box_columns, box_rows(gemm.problem, role));
  }

  CUtensorMap output_map(const Gemm& gemm) const {
    constexpr int kWarpRows = 16;
    return tensor_map(gemm.out, extent_of(gemm.problem, Role::kOut), 1,
                      rule_.swap ? kWarpRows : rule_.store_q,
                      rule_.swap ? rule_.store_q : kWarpRows);
  }

  const Context& context_;
  TiledRule rule_;
  Launch launch_;
  int resident_clusters_ = 0;
};

}  // namespace

Config to_config(const TiledRule& rule) { return kTiledTable.write(rule); }

std::unique_ptr<LoadedStep> load_tiled(Context& context, const Step& step) {
  return std::make_unique<TiledStep>(context, step);
}

}  // namespace gemmd::cuda
