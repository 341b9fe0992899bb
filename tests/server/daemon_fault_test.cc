// A daemon that is stopped, killed, restarted or suspended under live clients.

#include <csignal>
#include <future>

#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

class DaemonFaults : public FaultyDaemonTest {
 protected:
  // Returns once the list has begun to write its first output.
  std::future<void> begin_list(const Ones& call, size_t length = 1) {
    auto run = std::async(std::launch::async, [this, list = std::vector(length, call.gemm)] {
      client.run(list, {OnMiss::kNever});
    });
    EXPECT_TRUE(eventually([&] { return call.out.values() != Values{0}; }));
    return run;
  }
};

TEST_F(DaemonFaults, SigtermDuringATuningEndsTheCallTheWorkerAndTheDaemon) {
  start();
  daemon.set_fault("hang");
  auto tuning = std::async(std::launch::async, [&] {
    return fails(ErrorCode::kUnavailable, "stopping", [&] { client.tune(problem); });
  });
  ASSERT_TRUE(eventually([&] { return device_status().worker_pid != 0; }));
  const int worker = device_status().worker_pid;
  EXPECT_EQ(daemon.stop(SIGTERM), 0);
  EXPECT_TRUE(tuning.get());
  EXPECT_FALSE(process_runs(worker));
}

TEST_F(DaemonFaults, SigtermLetsAShortListEnd) {
  start();
  daemon.set_fault("slow");
  const Ones sum = accumulating_ones(client, problem);
  auto run = begin_list(sum, 10);
  EXPECT_EQ(daemon.stop(SIGTERM), 0);
  run.get();
  EXPECT_EQ(sum.out.values(), Values{320});
}

TEST_F(DaemonFaults, AListThatSigtermCutsShortSaysThatItsOutputsAreUndefined) {
  start();
  daemon.set_fault("hang");
  const Ones sum = accumulating_ones(client, problem);
  auto run = begin_list(sum);
  EXPECT_EQ(daemon.stop(SIGTERM), 0);
  EXPECT_TRUE(fails(ErrorCode::kDeviceFault, "outputs are undefined; the daemon is stopping",
                    [&] { run.get(); }));
}

TEST_F(DaemonFaults, AKilledDaemonTakesItsHungWorkerAlongAndTheListIsNotSentAgain) {
  start();
  daemon.set_fault("hang_once");
  const Ones sum = accumulating_ones(client, problem);
  auto run = begin_list(sum);
  const int worker = device_status().worker_pid;
  daemon.stop(SIGKILL);
  start();
  EXPECT_TRUE(fails(ErrorCode::kUnavailable, "may have been carried out", [&] { run.get(); }));
  EXPECT_TRUE(eventually([&] { return !process_runs(worker); }));
  EXPECT_EQ(sum.out.values(), Values{32});
  client.run(sum.gemm, {OnMiss::kNever});
  EXPECT_EQ(sum.out.values(), Values{64});
}

TEST_F(DaemonFaults, AClientKeepsNothingOfTheDaemonsThatHaveGone) {
  start();
  const Ones sum = accumulating_ones(client, problem);
  const auto open_files_after_restarts = [&](int count) {
    for (int restart = 0; restart < count; ++restart) {
      daemon.stop(SIGKILL);
      start();
      client.run(sum.gemm, {OnMiss::kNever});
    }
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = open_files_after_restarts(1);
  EXPECT_LE(open_files_after_restarts(5), before + 1);
  EXPECT_EQ(sum.out.values(), Values{6 * 32});
}

TEST_F(DaemonFaults, AWorkerThatWasSuspendedWithItsDaemonHasNotHung) {
  start({"--hang-timeout", "2"});
  daemon.set_fault("slow");
  const Ones sum = accumulating_ones(client, problem);
  auto run = begin_list(sum, 10);
  const int worker = device_status().worker_pid;
  ASSERT_NE(worker, 0);
  kill(daemon.pid(), SIGSTOP);
  kill(worker, SIGSTOP);
  usleep(2'500'000);
  kill(daemon.pid(), SIGCONT);
  EXPECT_EQ(device_status().worker_faults, 0);
  kill(worker, SIGCONT);
  run.get();
  EXPECT_EQ(sum.out.values(), Values{320});
}

TEST_F(DaemonFaults, AListThatASuspendedDaemonLeftUnansweredDoesNotRunWhenItResumes) {
  start();
  const Ones sum = accumulating_ones(client, problem);
  client.run(sum.gemm, {OnMiss::kNever});
  kill(daemon.pid(), SIGSTOP);
  ASSERT_TRUE(eventually([&] { return process_is_stopped(daemon.pid()); }));
  EXPECT_TRUE(fails(ErrorCode::kUnavailable, "may be suspended",
                    [&] { client.run(sum.gemm, {OnMiss::kNever}); }));
  kill(daemon.pid(), SIGCONT);
  client.run(sum.gemm, {OnMiss::kNever});
  EXPECT_EQ(daemon.stop(SIGTERM), 0);
  EXPECT_EQ(sum.out.values(), Values{64});
}

}  // namespace
}  // namespace gemmd::test
