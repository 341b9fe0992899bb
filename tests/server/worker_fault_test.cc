// A worker that dies, stops or runs out of memory under its clients.

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>
#include <future>

#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

using WorkerFaults = FaultyDaemonTest;

TEST_F(WorkerFaults, AListThatCanBeRepeatedSurvivesCrashesAndNothingLeaks) {
  start();
  const Ones call(client, problem);
  uint64_t crashes = 0;
  EXPECT_TRUE(leaks_nothing([&] {
    call.out.fill(0);
    daemon.set_fault("crash_once");
    client.run(call.gemm, {OnMiss::kNever});
    EXPECT_EQ(call.out.values(), Values{32});
    EXPECT_EQ(device_status().worker_faults, ++crashes);
  }));
}

TEST_F(WorkerFaults, AListThatHangsIsRunAgainUnlessItAccumulates) {
  start({"--hang-timeout", "1"});
  const Ones plain(client, problem);
  const Ones after(client, problem);
  daemon.set_fault("hang_once");
  client.run(std::array{plain.gemm, after.gemm}, {OnMiss::kNever});
  EXPECT_EQ(after.out.values(), Values{32});

  const Ones sum = accumulating_ones(client, problem);
  daemon.set_fault("hang_once");
  EXPECT_TRUE(fails(ErrorCode::kDeviceFault, "hung during the list, so its outputs are undefined",
                    [&] { client.run(sum.gemm, {OnMiss::kNever}); }));
  EXPECT_EQ(sum.out.values(), Values{32});
}

TEST_F(WorkerFaults, AListThatHadNotBegunGoesToTheNextWorker) {
  start({"--hang-timeout", "1"});
  const Ones sum = accumulating_ones(client, problem);
  client.run(sum.gemm, {OnMiss::kNever});
  for (const int signal : {SIGSTOP, SIGKILL}) {
    const int worker = device_status().worker_pid;
    ASSERT_NE(worker, 0);
    kill(worker, signal);
    ASSERT_TRUE(eventually([&] { return process_is_stopped(worker) || !process_runs(worker); }));
    client.run(sum.gemm, {OnMiss::kNever});
  }
  EXPECT_EQ(sum.out.values(), Values{96});
  EXPECT_EQ(device_status().worker_faults, 2);
}

TEST_F(WorkerFaults, AWorkerThatAlwaysCrashesOrNeverStartsGivesAnError) {
  start({"--device", "broken"});
  const Ones call(client, problem);
  daemon.set_fault("crash");
  EXPECT_TRUE(fails(ErrorCode::kDeviceFault, "outputs are undefined",
                    [&] { client.run(call.gemm, {OnMiss::kNever}); }));
  Client unlucky({daemon.address(), "broken"});
  EXPECT_TRUE(fails(ErrorCode::kDeviceFault, "off the bus", [&] { unlucky.tune(problem); }));
  EXPECT_EQ(unlucky.query(problem).match, Match::kDefault);
}

// As with a process that is stuck in a driver, a parent cannot wait for one that is being traced.
TEST_F(WorkerFaults, AWorkerThatWillNotEndIsLeftBehind) {
  start();
  const Ones call(client, problem);
  client.run(call.gemm, {OnMiss::kNever});
  const int worker = device_status().worker_pid;
  if (ptrace(PTRACE_SEIZE, worker, nullptr, nullptr) != 0) {
    GTEST_SKIP() << "this system does not allow ptrace";
  }
  daemon.set_fault("crash_once");
  EXPECT_TRUE(fails(ErrorCode::kDeviceFault, "was killed but has not ended",
                    [&] { client.run(call.gemm, {OnMiss::kNever}); }));
  call.out.fill(0);
  client.run(call.gemm, {OnMiss::kNever});
  EXPECT_EQ(call.out.values(), Values{32});
  waitpid(worker, nullptr, __WALL);
  EXPECT_TRUE(eventually([&] { return kill(worker, 0) != 0; }));
}

TEST_F(WorkerFaults, WithNoMemoryAListIsRefusedUnwrittenAndNothingLeaks) {
  start();
  const Ones sum = accumulating_ones(client, problem);
  for (const char* fault : {"full", "crowded"}) {
    daemon.set_fault(fault);
    EXPECT_TRUE(leaks_nothing([&] {
      EXPECT_TRUE(
          fails(ErrorCode::kResourceExhausted, "out of memory", [&] { client.run(sum.gemm); }));
    }));
  }
  EXPECT_EQ(sum.out.values(), Values{0});
  daemon.set_fault("none");
  EXPECT_EQ(client.run(sum.gemm).match, Match::kExact);
  EXPECT_EQ(sum.out.values(), Values{32});
  EXPECT_EQ(device_status().worker_starts, 1);
}

TEST_F(WorkerFaults, WithNoMemoryToTuneInAGemmRunsUntunedAndNothingIsBarred) {
  start();
  const Ones sum = accumulating_ones(client, problem);
  const std::string usual = client.run(sum.gemm, {OnMiss::kNever}).config;  // Makes a workspace.
  for (const char* fault : {"full", "crowded"}) {
    daemon.set_fault(fault);
    const Served served = client.run(sum.gemm);
    EXPECT_EQ(served.match, Match::kDefault);
    EXPECT_EQ(served.config, usual);
    EXPECT_THAT(served.note, HasSubstr("memory"));
  }
  EXPECT_EQ(sum.out.values(), Values{96});
  EXPECT_THAT(rows(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace gemmd::test
