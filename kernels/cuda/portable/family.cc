// The portable family, which accepts every problem on sm_80 and later.

#include "kernels/core/digest.h"
#include "kernels/core/grouping.h"
#include "kernels/cuda/portable/config_space.h"
#include "kernels/cuda/portable/step.h"
#include "kernels/cuda/runtime/families.h"
#include "kernels/cuda/runtime/unpacking.h"
#include "kernels/gpu/routing.h"
#include "kernels/gpu/settings_table.h"

namespace gemmd::cuda {
namespace {

const SettingsTable<PortableConfig> kPortableTable(
    "portable", {{"tile_m", &PortableConfig::tile_m, 8, 128},
                 {"tile_n", &PortableConfig::tile_n, 16, 128},
                 {"warps_m", &PortableConfig::warps_m, 1, 4},
                 {"warps_n", &PortableConfig::warps_n, 1, 4},
                 {"stages", &PortableConfig::stages, 2, 8},
                 {"group", &PortableConfig::group, 1, 64},
                 {"swap", &PortableConfig::swap, 0, 1, true},
                 {"tile_k", &PortableConfig::tile_k, 64, 512, true},
                 {"warps_k", &PortableConfig::warps_k, 1, 4, true},
                 {"split_k", &PortableConfig::split_k, 1, kMaxPortableSplit, true},
                 {"widen", &PortableConfig::widen, 0, 1, true}});

KernelSource portable_source(const Problem& problem, const Lowering& lowering,
                             const PortableConfig& config) {
  const DType type = lowering.problem.a_dtype;
  KernelSource source(config.swap ? "portable_swapped.cu" : "portable.cu");
  source.set_epilogue(gpu::after_routing(problem))
      .set("kSwap", config.swap)
      .set("kTileM", config.tile_m)
      .set("kTileN", config.tile_n)
      .set("kTileK", portable_depth(problem, config))
      .set("kPlanes", lowering.planes)
      .set("kInputType", type)
      .set("kAIsKMajor", problem.a_is_k_major())
      .set("kBIsKMajor", problem.b_is_k_major())
      .set("kThreads", 32 * config.warps())
      .set("kWarpsM", config.warps_m)
      .set("kStages", config.stages)
      .set("kWeightBits", portable_weight_bits(problem))
      .set("kLhsType", lowering.problem.b_dtype)
      .set("kGroupSize", compiled_group_size(problem))
      .set("kHasZeros", problem.zeros)
      .define("MMA_TYPES", fmt::format("\".f32.{0}.{0}.f32\"", name_of(type)));
  if (config.swap) {
    source.set("kWarpsK", config.warps_k).set("kRhsType", type);
  }
  return source;
}

class PortableFamily : public Family {
 public:
  explicit PortableFamily(DeviceInfo device) : device_(std::move(device)) {}

  std::string name() const override { return "portable"; }

  std::string fingerprint() const override {
    const Problem sample = {
        .m = 64, .n = 64, .k = 64, .a_dtype = DType::kF32, .b_dtype = DType::kF32};
    return digest(source_digest("portable.cu") + source_digest("portable_swapped.cu") +
                  source_digest("repack.cu") + source_digest("routing.cu") +
                  settings_of(steps(checked(sample), kPortableTable.write({64, 64, 2, 2, 2}))));
  }

  Support support() const override {
    return {kPlainProducts, kFp8Types, kScaleModes, kFusedEpilogues,
            kResiduals,     kGates,    kSiblings,   kGroupings};
  }

  bool multiplies_int8(const Problem& problem) const override {
    return multiplies_as_int8(problem);
  }

  bool may_widen(const Problem& problem) const override { return unpacks_in_registers(problem); }

  bool widens(const Config& config) const override {
    return kPortableTable.read(config).widen != 0;
  }

  void check(const Problem& problem, const Config& config) const override {
    if (const char* reason = portable_refusal(device_, problem, kPortableTable.read(config))) {
      fail(ErrorCode::kUnsupported, "{}", reason);
    }
  }

  // The swapped kernel must win a race, but where it saves unpacking a weight at every call.
  std::vector<Candidate> guesses(const Problem& problem) const override {
    for (const PortableConfig& config : rank_portable_configs(device_, problem)) {
      if (!config.swap || (config.widen && !has_hopper_family())) {
        return {to_candidate(problem, config)};
      }
    }
    return {};
  }

  std::vector<Candidate> candidates(const Problem& problem) const override {
    std::vector<Candidate> list;
    int swapped_places = !has_hopper_family() ? 12 : has_codes_to_widen(problem) ? 3 : 0;
    for (const PortableConfig& config : rank_portable_configs(device_, problem)) {
      list.push_back(to_candidate(problem, config));
      list.back().shortlisted =
          config.swap ? --swapped_places >= 0
                      : (!has_hopper_family() || is_grouped(problem)) && config.stages > 2;
    }
    return list;
  }

  std::optional<double> estimate_us(const Problem& problem, const Config& config) const override {
    return portable_estimate_us(device_, problem, kPortableTable.read(config));
  }

  std::vector<PendingStep> steps(const Problem& problem, const Config& config) const override {
    const PortableConfig values = kPortableTable.read(config);
    const Lowering lowering = lower_for_portable(problem);
    std::vector<PendingStep> list = repack_steps(problem, lowering);
    gpu::add_route_step(problem, values.tile_m, list);
    const Step step = {.rule = portable_rule(values.tiling()),
                       .block_threads = 32 * values.warps(),
                       .shared_memory_bytes = portable_shared_bytes(problem, values),
                       .entry_point = values.swap ? kSwappedEntryPoint : kPortableEntryPoint};
    list.push_back({.step = step,
                    .source = portable_source(problem, lowering, values),
                    .workspace_bytes = portable_workspace_bytes(values.tiling(), problem),
                    .may_spill = !values.swap});
    return list;
  }

  std::vector<PendingStep> steps_without_context(const Problem& problem,
                                                 const Config& config) const override {
    return steps(problem, config);
  }

 private:
  // There these win only where that family cannot run, and would cost compile time.
  bool has_hopper_family() const { return device_.arch == "sm_90"; }

  Candidate to_candidate(const Problem& problem, const PortableConfig& config) const {
    return {kPortableTable.write(config), portable_estimate_us(device_, problem, config)};
  }

  DeviceInfo device_;
};

}  // namespace

std::unique_ptr<Family> portable_family(const DeviceInfo& device) {
  return std::make_unique<PortableFamily>(device);
}

}  // namespace gemmd::cuda
