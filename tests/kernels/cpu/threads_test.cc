#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <fstream>
#include <future>

#include "kernels/cpu/machine.h"
#include "kernels/devices.h"
#include "tests/conformance/sample.h"

namespace gemmd::cpu {
namespace {

class CpuBits : public testing::Test {
 protected:
  conformance::Images run(int threads) {
    Plan plan = backend_->build(
        sample_.problem(), parse_config("packed dot=0 split_k=2 tile_k=64 tile_m=48 tile_n=64"));
    plan.steps[0].block_threads = threads;
    const auto executable = backend_->launcher().load(plan);
    const auto workspace = backend_->allocate(executable->workspace_bytes(plan.problem));
    conformance::Images images = sample_.images();
    executable->launch(sample_.call_on(images), {workspace->data(), workspace->size_bytes()},
                       nullptr);
    return images;
  }

  void SetUp() override { ASSERT_EQ(sample_.fault_in(alone_), std::nullopt); }

  std::unique_ptr<Backend> backend_ = open_backend("cpu");
  conformance::Sample sample_{{.problem = {.m = 200,
                                           .n = 300,
                                           .k = 250,
                                           .out_dtype = DType::kF32,
                                           .epilogue = Epilogue::kBiasBgradb,
                                           .amax = true}}};
  conformance::Images alone_ = run(1);
};

TEST_F(CpuBits, AreTheSameOnAnyNumberOfThreads) {
  EXPECT_TRUE(run(2) == alone_);
  EXPECT_TRUE(run(kMaxThreads) == alone_);
}

TEST_F(CpuBits, AreTheSameWhenManyLaunchAtOnce) {
  std::array<std::future<bool>, 12> same;
  for (auto& launch : same) {
    launch = std::async(std::launch::async, [&] { return run(4) == alone_; });
  }
  for (auto& launch : same) {
    EXPECT_TRUE(launch.get());
  }
}

TEST_F(CpuBits, AreTheSameInTheCallersRoundingModeWhichIsKept) {
  std::fesetround(FE_UPWARD);
  const conformance::Images upward = run(2);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(upward == alone_);
}

TEST_F(CpuBits, AreTheSameInAForkedChild) {
  run(2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(run(2) == alone_ ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(CpuQuota, IsTheLeastOfAGroupAndItsAncestorsRoundedUp) {
  const std::filesystem::path mount = testing::TempDir() + "cgroup" + std::to_string(getpid());
  const auto write = [&](const char* file, const char* text) {
    std::filesystem::create_directories((mount / file).parent_path());
    std::ofstream(mount / file) << text << '\n';
  };
  write("free/cpu.max", "max 100000");
  write("pod/cpu.max", "250000 100000");
  write("pod/task/cpu.max", "800000 100000");
  write("old/cpu.cfs_quota_us", "-1");
  write("old/cpu.cfs_period_us", "100000");
  write("old/half/cpu.cfs_quota_us", "50000");
  write("old/half/cpu.cfs_period_us", "100000");
  EXPECT_EQ(cgroup_cpu_quota(mount, "/free"), std::nullopt);
  EXPECT_EQ(cgroup_cpu_quota(mount, "/pod/task"), 3);
  EXPECT_EQ(cgroup_cpu_quota(mount, "/old"), std::nullopt);
  EXPECT_EQ(cgroup_cpu_quota(mount, "/old/half"), 1);
  EXPECT_EQ(cgroup_cpu_quota(mount, "/missing"), std::nullopt);
  std::filesystem::remove_all(mount);
}

}  // namespace
}  // namespace gemmd::cpu
