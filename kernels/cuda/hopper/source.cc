#include "kernels/cuda/hopper/source.h"

#include <fmt/core.h>

#include <array>

#include "kernels/core/formats.h"
#include "kernels/cuda/runtime/unpacking.h"

namespace gemmd::cuda {
namespace {

enum MainLoop : uint8_t {
  kPlainLoop,
  kPromotingLoop,
  kOverlappingLoop,
  kWideningLoop,
  kUnpackingLoop,
  kSplittingLoop
};
constexpr std::array kMainLoopNames = {"plain",    "promoting", "overlapping",
                                       "widening", "unpacking", "splitting"};

const char* main_loop_of(const Problem& problem, const HopperConfig& config,
                         const HopperShape& shape) {
  if (shape.lhs_type == DType::kF32) {
    return kMainLoopNames[kSplittingLoop];
  }
  if (config.widen) {
    return kMainLoopNames[is_packed(problem) ? kUnpackingLoop : kWideningLoop];
  }
  if (config.overlap) {
    return kMainLoopNames[kOverlappingLoop];
  }
  return kMainLoopNames[shape.promoted_stages > 0 ? kPromotingLoop : kPlainLoop];
}

std::string main_loop_file(const char* name) { return fmt::format("main_loop_{}.cu", name); }

// Inline PTX cannot take a list of registers whose length varies; see wgmma.cuh.
void define_wgmma(KernelSource& source, const HopperShape& shape) {
  const DType lhs_type = shape.lhs_type;
  const DType rhs_type = shape.rhs_type;
  const int sums = shape.rhs_lines / 2;
  const bool bytes = size_bytes(rhs_type) == 1;
  const bool integers = rhs_type == DType::kInt8;
  std::string names;
  std::string bindings;
  std::string widths;
  for (int i = 0; i < sums; ++i) {
    names += fmt::format("{}%{}", i == 0 ? "" : ", ", i);
    bindings += fmt::format("{}\"+{}\"(d[{}])", i == 0 ? "" : ", ", integers ? 'r' : 'f', i);
    if (const int width = 2 * (i + 1); width % shape.width_step == 0 || width == shape.rhs_lines) {
      widths += fmt::format("form({}, \"{{{}}}\") ", width, names);
    }
  }
  const std::string types =
      integers ? "s32.s8.s8"
               : fmt::format("f32.{}.{}", name_of(bytes ? lhs_type : rhs_type), name_of(rhs_type));
  source.define("WGMMA_BYTES", bytes ? "1" : "0")
      .define("WGMMA_INTEGERS", integers ? "1" : "0")
      .define("WGMMA_K_AND_TYPES", fmt::format("\"k{}.{}\"", bytes ? 32 : 16, types))
      .define("WGMMA_WIDTHS(form)", widths)
      .define("WGMMA_BIND(d)", bindings);
  for (int i = 0; i < 7; ++i) {
    source.define(fmt::format("WGMMA_IN{}", i), fmt::format("\"%{}\"", sums + i));
  }
}

// One consumer has registers to spare, so its kernel can always be one that shares a
// multiprocessor.
int compiled_blocks(const HopperConfig& config, const HopperShape& shape) {
  return config.consumers == 1 && shape.sum_registers <= 64 ? 2 : shape.resident_blocks;
}

}  // namespace

std::string hopper_entry_point(const Lowering& lowering, const HopperConfig& config,
                               const HopperShape& shape) {
  const Problem& p = lowering.problem;
  return fmt::format("gemmd_hopper_{}_{}_{}_{}_{}x{}x{}{}{}{}{}", main_loop_of(p, config, shape),
                     name_of(p.a_dtype), name_of(p.b_dtype), name_of(p.layout), config.tile_m,
                     config.tile_n, config.tile_k, config.swap ? "_swap" : "",
                     p.gate ? "_gated" : "",
                     config.stream_k    ? "_stream"
                     : config.ping_pong ? "_ping_pong"
                                        : "",
                     p.grouping != Grouping::kNone ? "_grouped" : "");
}

KernelSource hopper_source(const Lowering& lowering, const HopperConfig& config,
                           const HopperShape& shape) {
  KernelSource source(main_loop_file(main_loop_of(lowering.problem, config, shape)));
  source.set_epilogue(lowering.problem)
      .set("kSwap", config.swap)
      .set("kTileM", config.tile_m)
      .set("kTileN", config.tile_n)
      .set("kTileK", config.tile_k)
      .set("kPlanes", lowering.planes)
      .set("kLhsType", shape.lhs_type)
      .set("kRhsType", shape.rhs_type)
      .set("kLhsIsKMajor", shape.lhs_is_k_major)
      .set("kRhsIsKMajor", shape.rhs_is_k_major)
      .set("kStageBytes", shape.stage_bytes())
      .set("kThreads", block_threads(config, shape))
      .set("kConsumers", config.consumers)
      .set("kBlocksPerMultiprocessor", compiled_blocks(config, shape))
      .set("kPromotedStages", shape.promoted_stages)
      .set("kGroupSize", compiled_group_size(lowering.problem))
      .set("kHasZeros", lowering.problem.zeros)
      .set("kPingPong", config.ping_pong)
      .set("kStreamK", config.stream_k)
      .set("kWidthStep", shape.width_step)
      .set("kChunkWidth", shape.chunk_width)
      .define("ENTRY_POINT", hopper_entry_point(lowering, config, shape));
  define_wgmma(source, shape);
  return source;
}

std::string hopper_source_digest() {
  std::string digests;
  for (const char* name : kMainLoopNames) {
    digests += source_digest(main_loop_file(name));
  }
  return digests;
}

// The producers have a whole warpgroup only where the consumers need its registers.
int block_threads(const HopperConfig& config, const HopperShape& shape) {
  return 128 * config.consumers + (config.consumers == 2 && shape.resident_blocks == 1 ? 128 : 64);
}

}  // namespace gemmd::cuda
