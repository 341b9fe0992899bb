#include "kernels/cuda/hopper/step.h"

#include <limits>
#include <numeric>

#include "kernels/core/grouping.h"
#include "kernels/core/operands.h"
#include "kernels/core/quantized.h"
#include "kernels/core/rounding.h"
#include "kernels/core/siblings.h"
#include "kernels/cuda/hopper/launch.h"
#include "kernels/cuda/hopper/tensor_map.h"
#include "kernels/cuda/runtime/steps.h"
#include "kernels/cuda/runtime/unpacking.h"
#include "kernels/gpu/repack.h"
#include "kernels/gpu/settings_table.h"

namespace gemmd::cuda {
namespace {

const SettingsTable<HopperRule> kHopperRuleTable(
    kHopperStep, {{"tile_m", &HopperRule::tile_m, 8, 256},
                  {"tile_n", &HopperRule::tile_n, 8, 256},
                  {"swap", &HopperRule::swap, 0, 1},
                  {"cluster_m", &HopperRule::cluster_m, 1, 8},
                  {"cluster_n", &HopperRule::cluster_n, 1, 8},
                  {"split_k", &HopperRule::split_k, 1, device::kMaxSplitK},
                  {"group", &HopperRule::group, 1, 64},
                  {"tile_k", &HopperRule::tile_k, 64, 1024},
                  {"planes", &HopperRule::planes, 1, 3},
                  {"stages", &HopperRule::stages, 2, device::kMaxStages},
                  {"store_slots", &HopperRule::store_slots, 1, device::kMaxStoreSlots},
                  {"prefetch_stages", &HopperRule::prefetch_stages, 0, 256},
                  {"warm_stages", &HopperRule::warm_stages, 0, 256},
                  {"chunk_width", &HopperRule::chunk_width, 8, 64},
                  {"max_k", &HopperRule::max_k, 0, std::numeric_limits<int>::max()},
                  {"stream_k_blocks", &HopperRule::stream_k_blocks, 0, 1024},
                  {"block_record_bytes", &HopperRule::block_record_bytes, 0, 1 << 20}});

constexpr int64_t kMostStreamedKBlocks = 1 << 20;  // Those of two rounds are counted in 32 bits.

class HopperStep : public LoadedStep {
 public:
  HopperStep(Context& context, const Step& step)
      : context_(context),
        rule_(kHopperRuleTable.read(step.rule)),
        launch_{.function = context.function(step.code, step.entry_point.c_str(), true),
                .threads = step.block_threads,
                .shared_memory_bytes = step.shared_memory_bytes,
                .cluster_blocks = rule_.cluster_blocks(),
                .overlaps = true},
        resident_clusters_(Context::resident_clusters(launch_)) {
    if (resident_clusters_ == 0) {
      fail(ErrorCode::kUnsupported, "a cluster of {} blocks does not fit this GPU",
           launch_.cluster_blocks);
    }
  }

  size_t workspace_bytes(const Problem& /*problem*/) const override {
    return workspace_bytes_of(rule_);
  }

  std::optional<std::string> refusal(const Gemm& gemm) const override {
    const Problem& p = gemm.problem;
    if (auto reason = tiling_refusal(rule_, p)) {
      return reason;
    }
    if (p.flops() == 0) {
      return "TMA cannot describe an empty operand";
    }
    if (rule_.max_k != 0 && p.k > rule_.max_k) {
      return fmt::format("the plan is accurate up to a K of {}, but the call has {}", rule_.max_k,
                         p.k);
    }
    if (rule_.stream_k_blocks > 0 && k_blocks(p) > kMostStreamedKBlocks) {
      return fmt::format("stream-K takes a K of up to {} stages", kMostStreamedKBlocks);
    }
    return std::nullopt;
  }

  void launch(const Gemm& gemm, void* workspace, Stream stream) const override {
    clear_amax(context_, gemm, stream);
    Launch launch = launch_;
    launch.blocks = grid_clusters(gemm.problem) * launch.cluster_blocks;
    launch_hopper(context_, launch, gemm, hopper_arguments(gemm, workspace),
                  static_cast<CUstream>(stream));
  }

 private:
  int64_t k_blocks(const Problem& p) const { return ceil_div(p.k, rule_.tile_k); }

  int64_t grid_clusters(const Problem& p) const {
    const int64_t tiles = cluster_count(rule_, without_siblings(p));
    if (rule_.stream_k_blocks > 0) {
      const int with_records = rule_.stream_k_blocks / rule_.cluster_blocks();
      return std::min<int64_t>({tiles * k_blocks(p), resident_clusters_, with_records});
    }
    // Blocks that split K add up their sums in the place of their stages, so they take one tile.
    return rule_.split_k > 1 ? tiles : std::min<int64_t>(tiles, resident_clusters_);
  }

  HopperArguments hopper_arguments(const Gemm& gemm, void* workspace) const {
    const Problem& p = gemm.problem;
    const device::Pipeline pipeline = pipeline_for(gemm);
    const bool maps_rows = !has_row_groups(p);
    const device::LastBox last = maps_rows && p.a_is_k_major() ? last_box(p) : device::LastBox{};
    return {.gemm = arguments_of(gemm),
            .settings = {schedule_of(rule_, without_siblings(p)), pipeline},
            .map_a =
                input_map(gemm, Role::kA, maps_rows && last.rows < p.m ? box_rows(p, Role::kA) : 0),
            .map_last_a = input_map(gemm, Role::kA, last.rows),
            .map_b = input_map(gemm, Role::kB, piece_rows(p)),
            .map_out = maps_rows && pipeline.tma_store ? output_map(gemm) : CUtensorMap{},
            .next = {},
            .last_box = last,
            .other_weights = other_weights(gemm),
            .workspace = workspace};
  }

  std::array<CUtensorMap, device::kMostOtherMaps> other_weights(const Gemm& gemm) const {
    const Problem& p = gemm.problem;
    const std::array roles = {Role::kB, p.gate ? Role::kGate : Role::kB2, Role::kB3};
    const int weights = p.n3 > 0 ? 3 : 1 + static_cast<int>(p.gate || p.n2 > 0);
    std::array<CUtensorMap, device::kMostOtherMaps> maps = {};
    auto* next = maps.begin();
    for (int i = 1; i < weights; ++i) {
      *next++ = input_map(gemm, roles.at(i), piece_rows(p));
    }
    for (int i = 0; i < weights && is_packed(p); ++i) {
      const PackedLayout layout = packed_layout(p, roles.at(i));
      *next++ = scales_map(gemm, roles.at(i), layout.scales_offset(), layout.scale_bytes);
      if (p.zeros) {
        *next++ = scales_map(gemm, roles.at(i), layout.zeros_offset(), 1);
      }
    }
    return maps;
  }

  device::Pipeline pipeline_for(const Gemm& gemm) const {
    const Problem& p = gemm.problem;
    // TMA writes whole units of 16 bytes, even at the end of a row.
    const bool whole_units = p.out_alignment == kMaxAlignmentBytes &&
                             p.n * size_bytes(p.out_dtype) % kMaxAlignmentBytes == 0;
    // With groups, which weights a block needs is known only once the previous kernel has ended.
    const int reads_early = is_grouped(p) ? 0 : 1;
    return {.stages = rule_.stages,
            .store_slots = rule_.store_slots,
            .prefetch_stages = rule_.prefetch_stages,
            .warm_stages = is_packed(p) ? 0 : reads_early * rule_.warm_stages,
            .constant_b = gemm.constant_b ? reads_early : 0,
            .box_rows_lhs = box_rows(p, rule_.swap ? Role::kB : Role::kA),
            .box_rows_rhs = box_rows(p, rule_.swap ? Role::kA : Role::kB),
            .piece_rows = piece_rows(p),
            .tma_store = whole_units};
  }

  // The blocks that share a tile each fetch an equal slice, in whole groups of eight rows. Where it
  // does not divide so, some fetch nothing.
  int box_rows(const Problem& p, Role role) const {
    const bool of_a = role == Role::kA;
    const bool k_major = of_a ? p.a_is_k_major() : p.b_is_k_major();
    const int lines = of_a ? rule_.tile_m : rule_.tile_n;
    const int rows = k_major ? lines : device::kRowBytes / 2;
    int slices = of_a ? rule_.cluster_n : rule_.cluster_m;
    while (rows / 8 % slices != 0) {
      --slices;
    }
    return rows / slices;
  }

  // No request for B may reach from one sibling into the next.
  int piece_rows(const Problem& p) const {
    int64_t rows = box_rows(p, Role::kB);
    for (const Sibling& sibling : siblings_of(p)) {
      if (sibling.columns > 0 && p.b_is_k_major()) {
        rows = std::gcd(rows, sibling.first_column);
      }
    }
    return static_cast<int>(rows);
  }

  device::LastBox last_box(const Problem& p) const {
    const int rows = box_rows(p, Role::kA);
    const auto first_row = static_cast<int>((p.m - 1) / rows * rows);
    return {.first_row = first_row,
            .rows = static_cast<int>(p.m) - first_row,
            .boxes_in_tile = rule_.tile_m / rows};
  }

  // The kernel never uses a map with no rows.
  CUtensorMap input_map(const Gemm& gemm, Role role, int rows) const {
    if (rows == 0) {
      return {};
    }
    if (is_weight(role) && is_packed(gemm.problem)) {
      return codes_map(gemm, role);
    }
    const Extent extent = extent_of(gemm.problem, role);
    const int box_columns = std::min(device::kRowBytes / extent.element_bytes, rule_.tile_k);
    if (gemm.problem.grouping == Grouping::kSums) {
      return terms_map(gemm[role], extent, rows);
    }
    return tensor_map(gemm[role], extent, planes_in(dtype_of(gemm.problem, role), rule_.planes),
                      box_columns, rows);
  }

  // Its matrices overlap: each starts one term later than the last; see Loader.
  static CUtensorMap terms_map(const Operand& operand, const Extent& extent, int rows) {
    constexpr int kSide = device::kRowBytes / 2;
    return tensor_map({operand.data, operand.pitch, operand.pitch},
                      {extent.rows, kSide, extent.columns, extent.element_bytes}, 1, kSide, rows);
  }

  // A section of a packed weight, in which each band is a row of words; see PackedTile.
  CUtensorMap bands_map(const Gemm& gemm, Role role, int64_t offset_bytes, int64_t words,
                        int box_words) const {
    const Operand section = {static_cast<char*>(gemm[role].data) + offset_bytes, words,
                             gemm[role].batch_stride / 4};
    return tensor_map(section,
                      {gemm.problem.batch, packed_layout(gemm.problem, role).bands(), words, 4}, 1,
                      box_words, rule_.tile_n / PackedLayout::kTileSide, Swizzle::kNone);
  }

  CUtensorMap codes_map(const Gemm& gemm, Role role) const {
    const PackedLayout layout = packed_layout(gemm.problem, role);
    return bands_map(gemm, role, PackedLayout::codes_offset(),
                     int64_t{layout.slots} * layout.code_bits / 2,
                     std::min(rule_.tile_k * layout.code_bits, device::kPackedSpanBits) / 2);
  }

  // For the zeros too.
  CUtensorMap scales_map(const Gemm& gemm, Role role, int64_t offset_bytes, int bytes) const {
    const int group_words = PackedLayout::kTileSide * bytes / 4;
    return bands_map(
        gemm, role, offset_bytes, int64_t{packed_layout(gemm.problem, role).groups} * group_words,
        groups_in_stage(compiled_group_size(gemm.problem), rule_.tile_k) * group_words);
  }

  CUtensorMap output_map(const Gemm& gemm) const {
    constexpr int kWarpRows = 16;
    return tensor_map(gemm.out, extent_of(gemm.problem, Role::kOut), 1,
                      rule_.swap ? kWarpRows : rule_.chunk_width,
                      rule_.swap ? rule_.chunk_width : kWarpRows);
  }

  const Context& context_;
  HopperRule rule_;
  Launch launch_;
  int resident_clusters_;
};

}  // namespace

Config to_config(const HopperRule& rule) { return kHopperRuleTable.write(rule); }

std::unique_ptr<LoadedStep> load_hopper(Context& context, const Step& step) {
  return std::make_unique<HopperStep>(context, step);
}

}  // namespace gemmd::cuda
