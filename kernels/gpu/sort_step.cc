// Copies A into the workspace with its columns in the order of an act-order weight's slots. To the
// steps after it, that weight is one without an order.

#include <bit>

#include "kernels/core/quantized.h"
#include "kernels/gpu/prepare_steps.h"

namespace gemmd::gpu {
namespace {

constexpr int kLeastWindowSlots = 4096;
constexpr int kMostWindowSlots = 16384;

Problem with_sorted_a(Problem p) {
  p.k = packed_layout(p).slots;
  p.a_alignment = kMaxAlignmentBytes;
  p.group_count = 0;
  p.act_order = false;
  return p;
}

PaddedCopy sorted_copy(const Problem& p) { return {with_sorted_a(p), Role::kA}; }

class SortStep : public PreparingStep {
 public:
  using PreparingStep::PreparingStep;

  void transform(Problem& problem) const override { problem = with_sorted_a(problem); }

  void transform(Gemm& gemm, void* workspace) const override {
    gemm.a = sorted_copy(gemm.problem).at(workspace);
    transform(gemm.problem);
  }

  size_t workspace_bytes(const Problem& problem) const override {
    return sorted_copy(problem).size_bytes();
  }

  void launch(const Gemm& gemm, void* workspace, Stream stream) const override {
    const Problem& p = gemm.problem;
    const device::SortArguments arguments = {.from = view_of(gemm.a),
                                             .to = view_of(sorted_copy(p).at(workspace)),
                                             .weights = view_of(gemm.b),
                                             .layout = packed_layout(p),
                                             .rows = static_cast<int>(p.m),
                                             .batch = static_cast<int>(p.batch)};
    // A weight with no rows has no bytes to hold an order.
    run(p.n > 0 ? p.batch * p.m : 0, stream, arguments);
  }
};

}  // namespace

PendingStep sort_step(Problem& problem) {
  // No more shared memory than a row needs, so that the product's blocks fit beside these.
  const int slots = std::clamp(packed_layout(problem).slots, kLeastWindowSlots, kMostWindowSlots);
  KernelSource source("sort.cu");
  source.set("kWindowSlots", std::bit_ceil(static_cast<unsigned>(slots)));
  PendingStep step = preparing_step(kSortStep, source, sorted_copy(problem).size_bytes());
  problem = with_sorted_a(problem);
  return step;
}

std::unique_ptr<LoadedStep> load_sort(Runtime& runtime, const Step& step) {
  return std::make_unique<SortStep>(runtime, step);
}

}  // namespace gemmd::gpu
