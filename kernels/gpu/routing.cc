#include "kernels/gpu/routing.h"

#include <algorithm>
#include <limits>

#include "kernels/core/grouping.h"
#include "kernels/core/operands.h"
#include "kernels/core/rounding.h"
#include "kernels/core/stated_limits.h"
#include "kernels/gpu/device/routing_arguments.h"
#include "kernels/gpu/settings_table.h"
#include "kernels/gpu/tiling.h"

namespace gemmd::gpu {
namespace {

static_assert(device::kMostGroups == kMaxGroups);

struct RouteRule {
  int tile_m = 0;
  int most_unrouted = 0;
};

const SettingsTable<RouteRule> kRouteTable(kRouteStep, {{"tile_m", &RouteRule::tile_m, 8, 2048},
                                                        {"most_unrouted", &RouteRule::most_unrouted,
                                                         0, 64, true}});

constexpr const char* kRouteEntryPoint = "gemmd_route";
constexpr int64_t kMostShares = 32;

bool is_combining(const Problem& p) { return p.grouping == Grouping::kCombine; }

int64_t row_quads_of(const Problem& p) { return ceil_div(p.n, 4); }

// Where the parts of the step's workspace lie, in bytes. The products to combine come first.
struct RouteLayout {
  RouteLayout(const Problem& p, int tile_m)
      : slots(group_slots(p, tile_m)),
        order(is_combining(p) ? grouped_count(p) * row_quads_of(p) * 4 * sizeof(float) : 0),
        table(order + (has_ids(p) ? grouped_count(p) * sizeof(int) : 0)),
        size(table + slots * sizeof(device::Group)) {}

  int64_t slots;
  uint64_t order;
  uint64_t table;
  uint64_t size;
};

// The workspace may be null.
template <class Part>
Part* part_at(void* workspace, uint64_t offset_bytes) {
  return reinterpret_cast<Part*>(reinterpret_cast<uintptr_t>(workspace) + offset_bytes);
}

// The part of the contract that follows the weighted sum.
Problem after_combining(const Problem& p) {
  Problem last = {.m = p.m, .n = p.n, .out_dtype = p.out_dtype, .accumulate = p.accumulate};
  last.residual = p.residual;
  last.residual_dtype = p.residual_dtype;
  return last;
}

class RouteStep : public LoadedStep {
 public:
  RouteStep(Runtime& runtime, const Step& step)
      : runtime_(runtime),
        rule_(kRouteTable.read(step.rule)),
        route_(runtime.function(step.code, kRouteEntryPoint, false)),
        combine_(runtime.function(step.code, "gemmd_combine", false)) {}

  void transform(Problem& problem) const override { problem = after_routing(problem); }

  // The product finds the table in the place of `ends`, and the order just before it.
  void transform(Gemm& gemm, void* workspace) const override {
    const RouteLayout layout(gemm.problem, rule_.tile_m);
    const bool routes = !is_left_to_product(gemm);
    if (is_combining(gemm.problem)) {
      gemm = products_to_combine(gemm, workspace);
      gemm.out.pitch = 4 * row_quads_of(gemm.problem);
    }
    gemm.ends = {routes ? part_at<void>(workspace, layout.table) : nullptr};
  }

  size_t workspace_bytes(const Problem& problem) const override {
    return RouteLayout(problem, rule_.tile_m).size;
  }

  std::optional<std::string> refusal(const Gemm& gemm) const override {
    const Problem& p = gemm.problem;
    if (!is_grouped(p)) {
      return "the plan routes rows, but the problem is not grouped";
    }
    if (is_combining(p) && p.m * row_quads_of(p) > std::numeric_limits<int>::max()) {
      return "the call needs more threads than one launch can have";
    }
    return std::nullopt;
  }

  void launch(const Gemm& gemm, void* workspace, Stream stream) const override {
    if (is_left_to_product(gemm)) {
      return;
    }
    const Problem& p = gemm.problem;
    const RouteLayout layout(p, rule_.tile_m);
    const int64_t choices = has_ids(p) ? grouped_count(p) : 0;
    const int64_t share = std::max<int64_t>(ceil_div(choices, kMostShares), device::kRouteThreads);
    const device::RouteArguments arguments = {
        .indices = view_of(has_ids(p) ? gemm.ids : gemm.ends),
        .grouping = static_cast<device::GroupingKind>(p.grouping),
        .groups = static_cast<int>(p.batch),
        .members = static_cast<int>(grouped_count(p)),
        .top_k = device::Divisor(p.top_k),
        .tile_m = device::Divisor(rule_.tile_m),
        .slots = static_cast<int>(layout.slots),
        .table = part_at<device::Group>(workspace, layout.table),
        .order = part_at<int>(workspace, layout.order),
        .share = static_cast<int>(share)};
    // A small block finds room beside those of the previous kernel.
    const Launch launch = {.function = route_,
                           .blocks = choices <= share ? 1 : ceil_div(choices, share) + 1,
                           .threads = choices <= 512 ? device::kScanners : device::kRouteThreads,
                           .overlaps = true};
    runtime_.launch(launch, stream, arguments);
  }

  void conclude(const Gemm& gemm, void* workspace, Stream stream) const override {
    const Problem& p = gemm.problem;
    if (!is_combining(p)) {
      return;
    }
    Gemm last = gemm;
    last.problem = after_combining(p);
    last.alpha = 1;
    const device::CombineArguments arguments = {.products = static_cast<const float*>(workspace),
                                                .row_quads = device::Divisor(row_quads_of(p)),
                                                .ids = view_of(gemm.ids),
                                                .groups = static_cast<int>(p.batch),
                                                .weights = view_of(gemm.routing_weights)};
    const Launch launch = {.function = combine_,
                           .blocks = ceil_div(p.m * row_quads_of(p), device::kCombineThreads),
                           .threads = device::kCombineThreads,
                           .overlaps = true};
    runtime_.launch(launch, stream, arguments_of(last), arguments);
  }

 private:
  bool is_left_to_product(const Gemm& gemm) const {
    const Problem& p = gemm.problem;
    return has_ids(p) && grouped_count(p) > 0 && grouped_count(p) <= rule_.most_unrouted &&
           (p.m == 1 || gemm.ids.pitch == p.top_k);
  }

  const Runtime& runtime_;
  RouteRule rule_;
  Function route_;
  Function combine_;
};

}  // namespace

Problem after_routing(const Problem& problem) {
  return is_combining(problem) ? products_to_combine(problem) : problem;
}

void add_route_step(const Problem& problem, int tile_m, std::vector<PendingStep>& steps,
                    int most_unrouted) {
  if (!is_grouped(problem)) {
    return;
  }
  KernelSource source("routing.cu");
  source.set_epilogue(is_combining(problem) ? after_combining(problem) : Problem())
      .set("kRoutingWeightsType", problem.routing_weights_dtype.value_or(DType::kF32))
      .set("kInt64Indices", problem.int64_indices)
      .set("kTopK", is_combining(problem) ? static_cast<int>(problem.top_k) : 1)
      .set("kSwap", false)
      .set("kPlanes", 1)
      .set("kTileM", 1)
      .set("kTileN", 4);
  const Step step = {.rule = kRouteTable.write({tile_m, most_unrouted}),
                     .block_threads = device::kRouteThreads,
                     .entry_point = kRouteEntryPoint};
  steps.push_back({step, source, RouteLayout(problem, tile_m).size, true});
}

std::unique_ptr<LoadedStep> load_route(Runtime& runtime, const Step& step) {
  return std::make_unique<RouteStep>(runtime, step);
}

}  // namespace gemmd::gpu
