// Tuning never changes the answer, and a hit is always right for the call that gets it.

#include <cmath>
#include <csignal>
#include <cstring>
#include <random>

#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

using Answers = DaemonTest;

// The real daemon would tune again, after a restart, what it timed while other tests ran.
class AnswersOnAnIdleDevice : public FaultyDaemonTest {
 protected:
  void SetUp() override { start(); }

  void restart() {
    daemon.stop(SIGTERM);
    start();
  }
};

TEST_F(Answers, AccumulatesOnceWhetherColdOrWarm) {
  for (int round = 0; round < 2; ++round) {
    Ones call(client, problem_of(64, 64, 64), 3);
    call.gemm.beta = 1;
    EXPECT_EQ(client.run(call.gemm).match, Match::kExact);
    EXPECT_EQ(call.out.values(), Values{67});
  }
  EXPECT_EQ(device_status().tunings, 1);
}

TEST_F(Answers, OverwritesTheBiasGradientAndAmaxColdWarmAndWithSplitK) {
  Ones call(client, problem_of(32, 48, 256, DType::kBF16, Layout::kNT));
  const Array gradient(client, DType::kBF16, 32, 7);
  const Array amax(client, DType::kF32, 1, 7000);
  call.gemm.bias_grad = {gradient.data()};
  call.gemm.amax = {amax.data()};
  for (int round = 0; round < 3; ++round) {
    if (round == 2) {
      client.pin(checked(call.gemm).problem,
                 parse_config("packed dot=0 split_k=2 tile_k=64 tile_m=144 tile_n=64"));
    }
    call.out.fill(7);
    gradient.fill(7);
    amax.fill(7000);
    const Served served = client.run(call.gemm);
    EXPECT_TRUE(round < 2 || parse_config(served.config).at("split_k") == 2);
    EXPECT_EQ(call.out.values(), Values{256});
    EXPECT_EQ(gradient.values(), Values{256});
    EXPECT_EQ(amax.values(), Values{256});
  }
}

TEST_F(Answers, DoesNotReadTheOutputWhenBetaIsZero) {
  const Ones call(client, problem_of(4, 4, 4), NAN);
  client.run(call.gemm);
  EXPECT_EQ(call.out.values(), Values{4});
}

TEST_F(AnswersOnAnIdleDevice, GivesTheSameBitsAfterARestartAnImportAndLocally) {
  const Ones call(client, problem_of(16, 16, 8192));
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  for (int index = 0; index < 16 * 8192; ++index) {
    call.a.set(index, normal(random));
    call.b.set(index, normal(random));
  }
  const auto served_bits = [&] {
    call.out.fill(0);
    EXPECT_EQ(client.run(call.gemm).match, Match::kExact);
    return call.out.bytes();
  };
  const std::string first = served_bits();
  EXPECT_GT(call.out.values().size(), 250);
  EXPECT_EQ(served_bits(), first);
  restart();
  EXPECT_EQ(served_bits(), first);

  const std::string text = export_text();
  EXPECT_EQ(client.prune_cache({}, false), 1);
  EXPECT_EQ(import_text(text).added, 1);
  EXPECT_EQ(served_bits(), first);
  EXPECT_EQ(device_status().tunings, 0);

  call.out.fill(0);
  const LocalPlan plan = client.plan(call.gemm);
  const SharedBuffer workspace = client.allocate_shared(plan.workspace_bytes() + 1);
  plan.launch(call.gemm, {workspace.data(), workspace.size_bytes()});
  EXPECT_EQ(call.out.bytes(), first);
}

TEST_F(Answers, AccumulatesAWeightGradientIntoAWiderOutput) {
  Problem problem = problem_of(1152, 896, 100, DType::kBF16, Layout::kNT);
  problem.out_dtype = DType::kF32;
  Ones call(client, problem, 1);
  call.b.fill(2);
  const Array gradient(client, DType::kF32, 1152, 0);
  call.gemm.bias_grad = {gradient.data()};
  call.gemm.beta = 1;
  client.run(call.gemm);
  EXPECT_EQ(call.out.values(), Values{201});
  EXPECT_EQ(gradient.values(), Values{100});
}

TEST_F(Answers, CarriesEveryArgumentToTheKernel) {
  Problem problem = problem_of(5, 7, 16, DType::kE4M3, Layout::kNN);
  problem.batch = 3;
  problem.scale = Scale::kRow;
  problem.activation = Activation::kRelu;
  Ones call(client, problem, 10);
  const Array scale_a(client, DType::kF32, 15, 2);
  const Array scale_b(client, DType::kF32, 21, 3);
  const Array scale_out(client, DType::kF32, 1, 0.25);
  const Array bias(client, DType::kBF16, 7, 4);
  const Array before(client, DType::kBF16, 105, 0);
  call.gemm.scale_a = {scale_a.data()};
  call.gemm.scale_b = {scale_b.data()};
  call.gemm.scale_out = {scale_out.data()};
  call.gemm.bias = {bias.data()};
  call.gemm.pre_activation = {before.data()};
  call.gemm.b.batch_stride = 0;
  call.b.set(16 * 7, 100);  // In the second matrix, which that stride skips.
  call.gemm.alpha = 0.5;
  call.gemm.beta = 2;
  client.run(call.gemm);
  EXPECT_EQ(before.values(), Values{0.5 * 16 * 2 * 3 + 4 + 2 * 10});
  EXPECT_EQ(call.out.values(), Values{72 * 0.25});
}

TEST_F(Answers, RunsAListInOrder) {
  const Ones first(client, problem_of(8, 8, 8));
  Ones second(client, problem_of(8, 4, 8));
  second.gemm.a = first.gemm.out;
  EXPECT_EQ(client.run(std::array{first.gemm, second.gemm}).size(), 2);
  EXPECT_EQ(second.out.values(), Values{64});
  EXPECT_TRUE(client.run(std::span<const Gemm>()).empty());
}

TEST_F(Answers, KeepsApartTheGemmsOfAListThatDifferInOneThing) {
  const Ones call(client, problem_of(2, 8, 8));
  const Array twos(client, DType::kF32, 32, 2);
  const Array gaps(client, DType::kF32, 32, 3);
  for (int index = 8; index < 16; ++index) {
    gaps.set(index, NAN);
  }
  std::vector<Gemm> list(8, call.gemm);
  list[1].a = {twos.data()};
  list[2].a = {twos.data() + 4};
  list[3].a = {gaps.data(), 16};
  list[4].alpha = 0.5;
  list[5].beta = 1;
  list[6].bias = {twos.data()};
  std::vector<Array> outputs;
  for (Gemm& gemm : list) {
    gemm.out = {outputs.emplace_back(client, DType::kF32, 16, 1).data()};
  }
  client.tune(call.gemm.problem);
  const std::vector<Served> served = client.run(list, {OnMiss::kNever});
  const std::array<double, 8> expected = {8, 16, 16, 24, 4, 9, 10, 8};
  for (size_t index = 0; index < list.size(); ++index) {
    EXPECT_EQ(outputs[index].values(), Values{expected.at(index)}) << index;
    const bool has_own_key = index == 2 || index == 5 || index == 6;
    EXPECT_EQ(served.at(index).match != Match::kExact, has_own_key) << index;
  }
}

TEST_F(Answers, RunsEmptyProblemsWithoutTuning) {
  const Ones no_rows(client, problem_of(0, 8, 8));
  const Ones no_sum(client, problem_of(8, 8, 0), 5);
  client.run(std::array{no_rows.gemm, no_sum.gemm});
  EXPECT_EQ(no_sum.out.values(), Values{0});
  EXPECT_EQ(device_status().tunings, 0);
}

TEST_F(Answers, FollowsAnOddPitchAndAMovedBase) {
  for (const auto& [pitch, start] : {std::pair(64, 0), {65, 0}, {64, 1}}) {
    Ones call(client, problem_of(128, 128, 64, DType::kF16));
    const Array a(client, DType::kF16, 128 * 66, NAN);
    for (int index = 0; index < 128 * 64; ++index) {
      a.set(start + index / 64 * pitch + index % 64, 1);
    }
    call.gemm.a = {a.data() + 2 * start, pitch};
    client.run(call.gemm);
    EXPECT_EQ(call.out.values(), Values{64}) << pitch << " " << start;
  }
}

TEST_F(AnswersOnAnIdleDevice, KeepsScaleModesApartAcrossARestart) {
  Ones call(client, problem_of(128, 128, 128, DType::kE4M3));
  const Array one(client, DType::kF32, 1, 1);
  const SharedBuffer exponents = client.allocate_shared(1024);
  std::memset(exponents.data(), 0x80, 512);
  std::memset(exponents.data() + 512, 0x7F, 512);
  for (const int tunings : {2, 0}) {
    call.gemm.problem.scale = Scale::kTensor;
    call.gemm.scale_a = call.gemm.scale_b = {one.data()};
    client.run(call.gemm);
    EXPECT_EQ(call.out.values(), Values{128});
    call.gemm.problem.scale = Scale::kMx;
    call.gemm.scale_a = {exponents.data()};
    call.gemm.scale_b = {exponents.data() + 512};
    client.run(call.gemm);
    EXPECT_EQ(call.out.values(), Values{256});
    EXPECT_EQ(rows().size(), 2);
    EXPECT_EQ(device_status().tunings, tunings);
    restart();
  }
}

TEST_F(Answers, ServesOtherTokenCountsFromTheNearestAndRecordsTheMisses) {
  client.tune(problem_of(16, 256, 256, DType::kBF16));
  for (const int m : {1, 17, 24, 2001}) {
    const Ones call(client, problem_of(m, 256, 256, DType::kBF16));
    EXPECT_EQ(client.run(call.gemm, {OnMiss::kNever}).match, Match::kNearest) << m;
    EXPECT_EQ(call.out.values(), Values{256}) << m;
  }
  EXPECT_EQ(device_status().tunings, 1);
  EXPECT_EQ(client.misses().size(), 4);
  EXPECT_EQ(client.misses(3).size(), 3);
}

TEST_F(Answers, TunesOnceForAnyAlphaBuffersAndClient) {
  const Problem problem = problem_of(24, 256, 256, DType::kBF16);
  const Ones first(client, problem);
  client.run(first.gemm);
  Client other(daemon.options());
  Ones second(other, problem);
  second.gemm.alpha = 0.5;
  other.run(second.gemm);
  EXPECT_EQ(other.plan(problem).match(), Match::kExact);
  EXPECT_EQ(first.out.values(), Values{256});
  EXPECT_EQ(second.out.values(), Values{128});
  EXPECT_EQ(device_status().tunings, 1);
}

}  // namespace
}  // namespace gemmd::test
