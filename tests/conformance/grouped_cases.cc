#include "tests/conformance/grouped_cases.h"

#include <array>
#include <cstring>
#include <limits>
#include <random>
#include <tuple>

#include "kernels/core/formats.h"
#include "kernels/core/grouping.h"
#include "kernels/reference/routing.h"
#include "tests/conformance/values.h"

namespace gemmd::conformance {
namespace {

constexpr std::array kEveryGrouping = {Grouping::kRows, Grouping::kSums, Grouping::kDispatch,
                                       Grouping::kCombine};

class GroupedDraws {
 public:
  Case next(Grouping grouping, Routing routing) {
    Case c = {.problem = {.grouping = grouping}, .routing = routing, .seed = random_() % 1000};
    Problem& p = c.problem;
    choose_sizes(p);
    choose_types(p);
    choose_epilogue(p);
    for (Placement* placement : {&c.a, &c.b, &c.out, &c.sides}) {
      *placement = one_of({Placement::kDense, Placement::kPadded, Placement::kOdd});
    }
    c.batching = one_in(6) && !divides_k(p) ? Batching::kSharedB : Batching::kInTurn;
    c.scale_order = one_of({ScaleOrder::kDense, ScaleOrder::kPadded, ScaleOrder::kTransposed});
    c.residual_in_place = p.residual && one_in(2);
    c.scale_out = one_in(4);
    c.other_tokens = {one_of({1, 2, 37})};
    return c;
  }

 private:
  static bool divides_k(const Problem& p) { return p.grouping == Grouping::kSums; }

  bool one_in(uint64_t count) { return random_() % count == 0; }

  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[random_() % values.size()];
  }

  void choose_sizes(Problem& p) {
    p.layout = divides_k(p) ? Layout::kNT : one_of({Layout::kTN, Layout::kNN});
    p.m = one_of({5, 48, 150});
    p.n = one_of({24, 67, 136});
    p.k = one_of({40, 131, 272});
    p.batch = one_of({1, 3, 7});
    p.top_k = has_ids(p) ? one_of({1, 2, 3}) : 1;
    p.int64_indices = one_in(2);
  }

  void choose_types(Problem& p) {
    using enum DType;
    p.a_dtype = one_of({kBF16, kBF16, kF16, kF32, kE4M3, kE4M3Fnuz});
    p.b_dtype = p.a_dtype == kBF16 && one_in(3) ? kE4M3 : p.a_dtype;
    p.out_dtype = one_in(3) ? kF32 : is_fp8(p.a_dtype) ? kBF16 : p.a_dtype;
    if (is_fp8(p.b_dtype)) {
      p.scale = divides_k(p) ? one_of({Scale::kTensor, Scale::kRow})
                             : one_of({Scale::kTensor, Scale::kRow, Scale::kBlock, Scale::kMx});
    }
    p.routing_weights_dtype = one_of({kF32, kBF16});
  }

  void choose_epilogue(Problem& p) {
    p.epilogue = one_in(2) ? Epilogue::kNone : Epilogue::kBias;
    p.accumulate = one_in(3);
    p.residual = one_in(4);
    if (divides_k(p)) {
      p.epilogue = one_of({Epilogue::kNone, Epilogue::kBgradb, Epilogue::kBiasBgradb});
    } else if (p.grouping != Grouping::kCombine) {
      p.gate = one_in(2);
      p.gate_bias = p.gate && one_in(2);
      p.pre_gate = p.gate && one_in(3);
      p.activation = one_of({Activation::kNone, Activation::kSilu});
      p.pre_activation = one_in(4);
      p.amax = one_in(4);
    }
  }

  std::mt19937_64 random_{16};
};

// Some of these pass for an index in range if only their low bits are read.
int64_t wild_index(const Problem& p, std::mt19937_64& random) {
  const int64_t limit = has_ends(p) ? grouped_count(p) + 1 : p.batch;
  const int64_t far = p.int64_indices ? int64_t{1} << 32 : std::numeric_limits<int32_t>::max();
  const auto in_range = static_cast<int64_t>(random() % limit);
  // An end past the rows would leave the later groups nothing.
  const bool may_pass = has_ids(p) || random() % 4 == 0;
  return std::array<int64_t, 5>{in_range, -1, -far, limit, far}[random() % (may_pass ? 5 : 3)];
}

}  // namespace

std::vector<Case> grouped_cases(int count) {
  GroupedDraws draws;
  std::vector<Case> cases(count);
  for (int i = 0; i < count; ++i) {
    cases[i] = draws.next(kEveryGrouping[i % 4], static_cast<Routing>(i / 4 % 3));
  }
  return cases;
}

std::vector<Case> extreme_grouped_cases() {
  std::vector<Case> cases;
  for (const Grouping grouping : kEveryGrouping) {
    Problem p = {.layout = grouping == Grouping::kSums ? Layout::kNT : Layout::kTN,
                 .epilogue = Epilogue::kBias,
                 .grouping = grouping};
    p.top_k = has_ids(p) ? 2 : 1;
    for (const auto& [m, n, k, groups] : {std::array{0, 8, 8, 2},
                                          {8, 0, 8, 2},
                                          {8, 8, 0, 2},
                                          {16, 16, 16, grouping == Grouping::kSums ? 70 : 2500}}) {
      std::tie(p.m, p.n, p.k, p.batch) = std::tie(m, n, k, groups);
      cases.push_back({.problem = p});
    }
    if (has_ids(p)) {
      std::tie(p.m, p.n, p.k, p.batch) = std::tuple(4200, 8, 8, 11);  // Several blocks sort these.
      cases.push_back({.problem = p, .routing = Routing::kWild});
      std::tie(p.m, p.n, p.k, p.batch) = std::tuple(21, 40, 160, 3);
      p.gate = grouping == Grouping::kDispatch;
      Problem& packed = cases.emplace_back(Case{.problem = p, .routing = Routing::kWild}).problem;
      packed.b_dtype = DType::kInt4;
      packed.group_size = 32;
      p.b_dtype = DType::kE4M3;
      p.scale = p.quantize_a = p.gate ? Scale::kBlock : Scale::kRow;
      cases.push_back({.problem = p});
    }
  }
  return cases;
}

void write_routing(const Case& c, const Gemm& gemm, uint64_t seed) {
  const Problem& p = gemm.problem;
  std::mt19937_64 random(seed);
  for (const Role role : {Role::kEnds, Role::kIds, Role::kRoutingWeights}) {
    const Extent extent = extent_of(p, role);
    if (extent.empty()) {
      continue;
    }
    std::vector<std::byte> bytes = drawn_routing(p, role, seed);
    const auto busy = static_cast<int64_t>(random() % p.batch);
    for (int64_t i = 0; i < extent.rows * extent.columns && role != Role::kRoutingWeights; ++i) {
      const int64_t all_to_one = has_ids(p) ? busy : i < busy ? 0 : grouped_count(p);
      const int64_t index = c.routing == Routing::kAllToOne ? all_to_one : wild_index(p, random);
      if (c.routing == Routing::kAllToOne || (c.routing == Routing::kWild && random() % 2 == 0)) {
        std::memcpy(&bytes[i * extent.element_bytes], &index, extent.element_bytes);
      }
    }
    const std::byte* row = bytes.data();
    const int64_t row_bytes = extent.columns * extent.element_bytes;
    for_each_row(gemm, role, [&](int64_t first) {
      std::memcpy(static_cast<std::byte*>(gemm[role].data) + first * extent.element_bytes, row,
                  row_bytes);
      row += row_bytes;
    });
  }
}

}  // namespace gemmd::conformance
