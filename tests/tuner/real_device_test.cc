// The tuner and the cache together, on real kernels.

#include <algorithm>
#include <bit>
#include <limits>

#include "kernels/devices.h"
#include "tests/tuner/support.h"
#include "tuner/tuner.h"

namespace gemmd {
namespace {

// Serves calls on host memory as the daemon does: it looks up, tunes on a miss, and launches.
class TunedOnCpu : public CacheTest {
 protected:
  // The backend's catalog must outlive the cache.
  ~TunedOnCpu() override { cache.reset(); }

  Match run(const Gemm& call, OnMiss on_miss = OnMiss::kTune) {
    const Gemm gemm = checked(call);
    const Catalog& cpu = backend->catalog();
    if (on_miss == OnMiss::kTune && !cache->already_tuned(cpu, gemm.problem, options)) {
      cache->store(cpu, tuner.tune(gemm.problem, options, cache->hints(cpu, gemm.problem)),
                   options);
      ++tunings;
    }
    const CacheAnswer answer = cache->look_up(cpu, gemm.problem);
    for (const Config& config : answer.to_verify) {
      cache->record_checks(cpu, answer.source, {tuner.verify(answer.source, config)});
    }
    const Result result = cache->look_up(cpu, gemm.problem, Trust::kVerifiedOnly).result;
    const Plan plan = backend->build(gemm.problem, result.tuning.winner.config);
    const std::unique_ptr<Memory> workspace = backend->allocate(plan.workspace_bytes + 1);
    backend->launcher().load(plan)->launch(gemm, {workspace->data(), plan.workspace_bytes},
                                           nullptr);
    return result.match;
  }

  std::unique_ptr<Backend> backend = open_backend("cpu");
  Tuner tuner{*backend};
  TuneOptions options = {.budget_s = 0.2};
  int tunings = 0;
};

using ::testing::Each;
using Halves = std::vector<uint16_t>;

constexpr uint16_t kF16One = 0x3C00;
constexpr uint16_t kF16NaN = 0x7E00;
constexpr uint16_t kF16SixtyFour = 0x5400;
constexpr uint16_t kBF16One = 0x3F80;

uint16_t bf16_bits(float exact) { return std::bit_cast<uint32_t>(exact) >> 16; }

TEST_F(TunedOnCpu, AccumulatesOnceColdAndWarm) {
  std::vector<float> ones(64 * 64, 1);
  for (int pass = 0; pass < 2; ++pass) {
    std::vector<float> c(64 * 64, 3);
    run({.problem = problem_of(64, 64, 64, DType::kF32),
         .a = {ones.data()},
         .b = {ones.data()},
         .out = {c.data()},
         .beta = 1});
    EXPECT_THAT(c, Each(67));
  }
  EXPECT_EQ(tunings, 1);
}

TEST_F(TunedOnCpu, DoesNotReadCWhenBetaIsZero) {
  std::vector<float> ones(16, 1);
  std::vector<float> c(16, std::numeric_limits<float>::quiet_NaN());
  EXPECT_EQ(run({problem_of(4, 4, 4, DType::kF32), {ones.data()}, {ones.data()}, {c.data()}}),
            Match::kExact);
  EXPECT_THAT(c, Each(4));
}

TEST_F(TunedOnCpu, OverwritesTheBiasGradientAndAmax) {
  Halves ones(256 * 48, kBF16One);
  for (int pass = 0; pass < 2; ++pass) {
    Halves out(32 * 48);
    Halves gradient(32, bf16_bits(7));
    float amax = 1000;
    run({.problem = {.m = 32, .n = 48, .k = 256, .layout = Layout::kNT},
         .a = {ones.data()},
         .b = {ones.data()},
         .out = {out.data()},
         .bias_grad = {gradient.data()},
         .amax = {&amax}});
    EXPECT_THAT(out, Each(bf16_bits(256)));
    EXPECT_THAT(gradient, Each(bf16_bits(256)));
    EXPECT_EQ(amax, 256);
  }
}

TEST_F(TunedOnCpu, AccumulatesAWeightGradientWithNoVendorKernel) {
  options.only_family = backend->catalog().families().front();
  Halves a(100 * 1152, kBF16One);
  Halves b(100 * 896, bf16_bits(2));
  std::vector<float> out(1152 * 896, 1);
  std::vector<float> gradient(1152);
  const Problem problem{
      .m = 1152, .n = 896, .k = 100, .layout = Layout::kNT, .out_dtype = DType::kF32};
  EXPECT_EQ(run({.problem = problem,
                 .a = {a.data()},
                 .b = {b.data()},
                 .out = {out.data()},
                 .bias_grad = {gradient.data()},
                 .beta = 1}),
            Match::kExact);
  EXPECT_EQ(std::ranges::count(out, 201), out.size());
  EXPECT_THAT(gradient, Each(100));
}

TEST_F(TunedOnCpu, GivesTheSameBitsWarmRestartedAndImported) {
  std::vector<float> values(2 * 16 * 8192);
  backend->fill_normal(values.data(), DType::kF32, values.size(), 1);
  const auto product = [&] {
    std::vector<float> out(16 * 16);
    EXPECT_EQ(run({problem_of(16, 16, 8192, DType::kF32),
                   {values.data()},
                   {&values[16 * 8192]},
                   {out.data()}}),
              Match::kExact);
    return out;
  };
  const std::vector<float> first = product();
  EXPECT_EQ(product(), first);
  restart();
  EXPECT_EQ(product(), first);
  import({move_out()});
  EXPECT_EQ(product(), first);
  EXPECT_EQ(tunings, 1);
}

TEST_F(TunedOnCpu, FollowsPitchAndBase) {
  Halves b(128 * 64, kF16One);
  for (const auto& [pitch, offset] : {std::pair(64, 0), {65, 0}, {64, 1}}) {
    Halves a(128 * 65, kF16NaN);
    for (int row = 0; row < 128; ++row) {
      std::fill_n(&a[offset + row * pitch], 64, kF16One);
    }
    Halves out(128 * 128);
    run({problem_of(128, 128, 64, DType::kF16), {&a[offset], pitch}, {b.data()}, {out.data()}});
    EXPECT_EQ(std::ranges::count(out, kF16SixtyFour), out.size());
  }
  EXPECT_EQ(tunings, 2);
}

TEST_F(TunedOnCpu, KeepsTensorAndMxScalesApart) {
  std::vector<uint8_t> ones(128 * 128, 0x38);
  std::vector<uint8_t> twos(128 * 4, 0x80);
  std::vector<uint8_t> units(128 * 4, 0x7F);
  float one = 1;
  const auto count_of = [&](float expected, Scale scale, void* scale_a, void* scale_b) {
    Problem problem = problem_of(128, 128, 128, DType::kE4M3);
    problem.out_dtype = DType::kF32;
    problem.scale = scale;
    std::vector<float> out(128 * 128);
    run({.problem = problem,
         .a = {ones.data()},
         .b = {ones.data()},
         .out = {out.data()},
         .scale_a = {scale_a},
         .scale_b = {scale_b}});
    return std::ranges::count(out, expected);
  };
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(count_of(128, Scale::kTensor, &one, &one), 128 * 128);
    EXPECT_EQ(count_of(256, Scale::kMx, twos.data(), units.data()), 128 * 128);
    restart();
  }
  EXPECT_EQ(tunings, 2);
  EXPECT_EQ(cache->status().rows, 2);
}

TEST_F(TunedOnCpu, ServesOtherAlphasAndTokenCountsFromOneTuning) {
  Halves ones(2001 * 256, kBF16One);
  const auto match_at = [&](int64_t m, float alpha, OnMiss on_miss) {
    Halves out(m * 256);
    const Match match = run({.problem = problem_of(m, 256, 256),
                             .a = {ones.data()},
                             .b = {ones.data()},
                             .out = {out.data()},
                             .alpha = alpha},
                            on_miss);
    EXPECT_EQ(std::ranges::count(out, bf16_bits(256 * alpha)), out.size());
    return match;
  };
  EXPECT_EQ(match_at(16, 1, OnMiss::kTune), Match::kExact);
  EXPECT_EQ(match_at(16, 0.5, OnMiss::kTune), Match::kExact);
  for (const int m : {1, 17, 24, 2001}) {
    EXPECT_EQ(match_at(m, 1, OnMiss::kNever), Match::kNearest);
  }
  EXPECT_EQ(tunings, 1);
}

// Chance must not make a right kernel look wrong, least of all on tiny or clipped outputs.
void expect_none_barred(Backend& backend, const std::vector<Problem>& problems) {
  Tuner tuner(backend);
  for (const Problem& problem : problems) {
    const Result result = tuner.tune(checked(problem));
    EXPECT_EQ(result.match, Match::kExact) << to_string(problem) << ": " << result.note;
    for (const CandidateResult& candidate : result.tuning.candidates) {
      // A vendor's kernel may really be over the limit.
      EXPECT_TRUE(!bars(candidate.verdict) ||
                  candidate.config.family == backend.catalog().vendor_family())
          << to_string(problem) << ", " << candidate.config << ": " << candidate.reason;
    }
  }
}

TEST(RealKernels, AreNotBarredByChance) {
  const DType f32 = DType::kF32;
  const DType fp8 = DType::kE4M3;
  expect_none_barred(
      *open_backend("cpu"),
      {{.m = 1, .n = 1, .k = 1},
       {.m = 1, .n = 1, .k = 300, .a_dtype = f32, .b_dtype = f32, .out_dtype = f32},
       {.m = 1, .n = 40, .k = 9, .epilogue = Epilogue::kBiasBgradb, .accumulate = true},
       {.m = 17, .n = 19, .k = 3, .activation = Activation::kRelu, .pre_activation = true},
       {.m = 2, .n = 3, .k = 40, .activation = Activation::kGelu, .amax = true},
       {.m = 9, .n = 33, .k = 20, .batch = 3, .layout = Layout::kTT, .out_alignment = 2},
       {.m = 5,
        .n = 20,
        .k = 130,
        .a_dtype = fp8,
        .b_dtype = fp8,
        .out_dtype = fp8,
        .scale = Scale::kBlock,
        .amax = true},
       {.m = 5, .n = 20, .k = 33, .b_dtype = fp8, .scale = Scale::kRow}});
}

TEST(RealKernels, AreNotBarredOnAGpu) {
  const std::string device = visible_devices().front();
  if (device == "cpu") {
    GTEST_SKIP() << "there is no GPU";
  }
  expect_none_barred(*open_backend(device), {{.m = 16, .n = 1024, .k = 1024},
                                             {.m = 16, .n = 1024, .k = 1024, .accumulate = true},
                                             {.m = 1, .n = 1, .k = 1}});
}

}  // namespace
}  // namespace gemmd
