// Plans in the client's own process.

#include <csignal>
#include <future>

#include "client/lib/loaded_plan.h"
#include "kernels/devices.h"
#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

class Plans : public DaemonTest {
 protected:
  void launch(const LocalPlan& plan, const Gemm& gemm) {
    const size_t size_bytes = plan.workspace_bytes(gemm.problem) + kWorkspaceAlignmentBytes;
    std::vector<std::byte> memory(size_bytes);
    const size_t skip = -reinterpret_cast<uintptr_t>(memory.data()) % kWorkspaceAlignmentBytes;
    plan.launch(gemm, {memory.data() + skip, size_bytes - skip});
  }

  const Problem problem = problem_of(16, 32, 64);
};

TEST_F(Plans, AreKeptUntilARefresh) {
  EXPECT_EQ(client.plan(problem, {OnMiss::kNever}).match(), Match::kDefault);
  client.tune(problem);
  EXPECT_EQ(client.plan(problem).match(), Match::kDefault);
  client.refresh();
  EXPECT_EQ(client.plan(problem).match(), Match::kExact);
}

TEST_F(Plans, OutliveTheDaemonAndTheClient) {
  const Ones call(client, problem);
  client.plan(problem);
  daemon.stop(SIGKILL);
  const LocalPlan plan = client.plan(call.gemm);
  client = Client(daemon.options());
  launch(plan, call.gemm);
  EXPECT_EQ(call.out.values(), Values{64});
}

TEST_F(Plans, RunOtherTokenCountsAndRefuseOtherProblems) {
  const LocalPlan plan = client.plan(problem);
  const Ones longer(client, with_tokens(problem, 23));
  launch(plan, longer.gemm);
  EXPECT_EQ(longer.out.values(), Values{64});
  const Ones wider(client, problem_of(16, 33, 64));
  EXPECT_THAT(plan.refusal(wider.gemm).value_or(""), HasSubstr("n 32, but the call has 33"));
  EXPECT_TRUE(fails(ErrorCode::kUnsupported, "n 32", [&] { launch(plan, wider.gemm); }));
  EXPECT_EQ(wider.out.values(), Values{0});
}

TEST_F(Plans, AreSharedByManyThreadsWhoseLaunchesReachTheCache) {
  std::vector<std::future<Values>> outputs(4);
  for (auto& output : outputs) {
    output = std::async(std::launch::async, [&] {
      Ones call(client, problem);
      call.gemm.beta = 1;
      for (int round = 0; round < 50; ++round) {
        launch(client.plan(call.gemm), call.gemm);
      }
      return call.out.values();
    });
  }
  for (auto& output : outputs) {
    EXPECT_EQ(output.get(), Values{50 * 64});
  }
  EXPECT_TRUE(eventually([&] { return rows().at(0).result.launches == 200; }));
}

TEST_F(Plans, ReportTheirLastLaunchesWhenTheClientGoes) {
  const Ones call(client, problem);
  {
    Client brief(daemon.options());
    launch(brief.plan(problem), call.gemm);
  }
  EXPECT_EQ(rows().at(0).result.launches, 1);
}

TEST_F(Plans, LoadFromBytesUnlessTheyAreDamaged) {
  const std::string bytes = client.plan(problem).serialize();
  const Ones call(client, problem);
  daemon.stop(SIGKILL);
  launch(load_plan(bytes, "cpu"), call.gemm);
  EXPECT_EQ(call.out.values(), Values{64});
  for (const std::string& bad : {bytes.substr(0, bytes.size() - 2), std::string("plan"), {}}) {
    EXPECT_TRUE(fails(ErrorCode::kInvalidArgument, "damaged", [&] { load_plan(bad, "cpu"); }));
  }
}

TEST_F(Plans, OfAnotherArchitectureOrVersionAreRefused) {
  const Problem valid = checked(problem);
  const auto backend = open_backend("cpu");
  const auto impl = std::make_shared<LocalPlan::Impl>(
      open_launcher("cpu"), backend->build(valid, backend->catalog().defaults(valid).front()),
      Match::kDefault);
  const auto reload = [&] { load_plan(LocalPlan(impl).serialize(), "cpu"); };
  impl->plan.arch = "sm_90";
  EXPECT_TRUE(fails(ErrorCode::kUnsupported, "architecture sm_90", reload));
  impl->plan.version = 99;
  EXPECT_TRUE(fails(ErrorCode::kUnsupported, "version 99", reload));
}

}  // namespace
}  // namespace gemmd::test
