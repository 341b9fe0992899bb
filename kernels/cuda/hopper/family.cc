// The Hopper family: its settings, and the kernel and the launch that they stand for.

#include <limits>

#include "kernels/core/digest.h"
#include "kernels/cuda/hopper/config_space.h"
#include "kernels/cuda/hopper/cost_model.h"
#include "kernels/cuda/hopper/hopper_arguments.h"
#include "kernels/cuda/hopper/source.h"
#include "kernels/cuda/hopper/step.h"
#include "kernels/cuda/runtime/unpacking.h"
#include "kernels/gpu/routing.h"
#include "kernels/gpu/settings_table.h"

namespace gemmd::cuda {
namespace {

const SettingsTable<HopperConfig> kHopperTable(
    "hopper", {{"swap", &HopperConfig::swap, 0, 1},
               {"tile_m", &HopperConfig::tile_m, 8, 256},
               {"tile_n", &HopperConfig::tile_n, 8, 256},
               {"tile_k", &HopperConfig::tile_k, 64, 1024},
               {"consumers", &HopperConfig::consumers, 1, 2},
               {"widen", &HopperConfig::widen, 0, 1},
               {"stages", &HopperConfig::stages, 2, device::kMaxStages},
               {"split_k", &HopperConfig::split_k, 1, device::kMaxSplitK},
               {"cluster_m", &HopperConfig::cluster_m, 1, 8},
               {"cluster_n", &HopperConfig::cluster_n, 1, 8},
               {"group", &HopperConfig::group, 1, 64},
               {"warm", &HopperConfig::warm, 0, 256},
               {"prefetch", &HopperConfig::prefetch, 0, 256},
               {"stream_k", &HopperConfig::stream_k, 0, 1, true},
               {"overlap", &HopperConfig::overlap, 0, 1, true},
               {"ping_pong", &HopperConfig::ping_pong, 0, 1, true}});

HopperRule hopper_rule(const DeviceInfo& device, const Lowering& lowering,
                       const HopperConfig& config, const HopperShape& shape) {
  HopperRule rule = {config};
  rule.tile_k = config.tile_k;
  rule.planes = lowering.planes;
  rule.stages = config.stages;
  rule.store_slots = shape.store_slots;
  rule.prefetch_stages = config.prefetch;
  rule.warm_stages = config.warm;
  rule.chunk_width = shape.chunk_width;
  rule.max_k = shape.max_k;
  if (config.stream_k) {
    const int warps = 4 * config.consumers;
    rule.stream_k_blocks =
        std::max(device.compute_units * shape.resident_blocks, config.cluster_blocks());
    rule.block_record_bytes =
        warps * device::record_bytes(shape.lhs_lines * shape.rhs_lines / warps);
  }
  return rule;
}

Candidate to_candidate(const RankedHopper& ranked) {
  return {kHopperTable.write(ranked.config), ranked.estimate_us, ranked.shortlisted,
          ranked.reads_b_early};
}

class HopperFamily : public Family {
 public:
  explicit HopperFamily(DeviceInfo device) : device_(std::move(device)) {}

  std::string name() const override { return "hopper"; }

  std::string fingerprint() const override {
    std::string text =
        hopper_source_digest() + source_digest("repack.cu") + source_digest("routing.cu");
    // These stand for every main loop and kind of repack.
    HopperConfig config = {{.tile_m = 64, .tile_n = 64, .swap = 1}, 128, 1, 0, 2};
    for (const auto& [a, b] : {std::pair{DType::kBF16, DType::kBF16},
                               {DType::kF32, DType::kF32},
                               {DType::kE4M3, DType::kE4M3},
                               {DType::kBF16, DType::kE4M3}}) {
      config.widen = a != b;
      const Problem sample = {
          .m = 64, .n = 64, .k = 256, .layout = Layout::kNN, .a_dtype = a, .b_dtype = b};
      text += settings_of(steps(checked(sample), kHopperTable.write(config)));
    }
    return digest(text);
  }

  Support support() const override {
    return {kPlainProducts, kFp8Types, kScaleModes, kFusedEpilogues,
            kResiduals,     kGates,    kSiblings,   kGroupings};
  }

  bool multiplies_int8(const Problem& problem) const override {
    return multiplies_as_int8(problem);
  }

  bool may_widen(const Problem& problem) const override {
    return has_codes_to_widen(problem) && can_widen(problem, true);
  }

  bool widens(const Config& config) const override { return kHopperTable.read(config).widen != 0; }

  void check(const Problem& problem, const Config& config) const override {
    const HopperConfig values = kHopperTable.read(config);
    const char* reason = values.widen && !can_widen(problem, values.swap != 0)
                             ? "only the 64-row side can be widened, and it is neither f32 nor "
                               "FP8, int8 or packed weights of a form that can be"
                             : hopper_refusal(device_, lower_for_hopper(problem, values), values);
    if (reason != nullptr) {
      fail(ErrorCode::kUnsupported, "{}", reason);
    }
  }

  // Only compiling tells whether a kernel spills, so each guess is followed by the best that holds
  // fewer sums. Otherwise a spill would leave the call to the portable family. What the cost model
  // has not been fitted to must win a race.
  std::vector<Candidate> guesses(const Problem& problem) const override {
    constexpr size_t kMostGuesses = 4;
    std::vector<Candidate> list;
    int fewest_registers = std::numeric_limits<int>::max();
    for (const RankedHopper& ranked : rank_hopper_configs(device_, problem)) {
      if (list.size() < kMostGuesses && !ranked.may_spill && ranked.fit == Fit::kFitted &&
          ranked.sum_registers < fewest_registers) {
        fewest_registers = ranked.sum_registers;
        list.push_back(to_candidate(ranked));
      }
    }
    return list;
  }

  std::vector<Candidate> candidates(const Problem& problem) const override {
    std::vector<Candidate> list;
    for (const RankedHopper& ranked : rank_hopper_configs(device_, problem)) {
      list.push_back(to_candidate(ranked));
    }
    return list;
  }

  std::optional<double> estimate_us(const Problem& problem, const Config& config) const override {
    const HopperConfig values = kHopperTable.read(config);
    return hopper_estimate_us(device_, lower_for_hopper(problem, values), values);
  }

  std::vector<PendingStep> steps(const Problem& problem, const Config& config) const override {
    const HopperConfig values = kHopperTable.read(config);
    const Lowering lowering = lower_for_hopper(problem, values);
    const HopperShape shape = shape_of(device_, lowering, values);
    std::vector<PendingStep> list = repack_steps(problem, lowering);
    add_route_step(problem, values.cluster_rows(), list,
                   values.cluster_m == 1 ? device::kMostChoicesOfBlock : 0);
    const HopperRule rule = hopper_rule(device_, lowering, values, shape);
    const Step step = {.rule = to_config(rule),
                       .block_threads = block_threads(values, shape),
                       .shared_memory_bytes = shape.shared_memory_bytes,
                       .entry_point = hopper_entry_point(lowering, values, shape)};
    list.push_back({step, hopper_source(lowering, values, shape), workspace_bytes_of(rule)});
    return list;
  }

  std::vector<PendingStep> steps_without_context(const Problem& problem,
                                                 const Config& config) const override {
    return steps(problem, config);
  }

 private:
  DeviceInfo device_;
};

}  // namespace

std::unique_ptr<Family> hopper_family(const DeviceInfo& device) {
  return device.arch == "sm_90" ? std::make_unique<HopperFamily>(device) : nullptr;
}

}  // namespace gemmd::cuda
