// How tunings and other work take turns on a device.

#include <csignal>
#include <future>

#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

class Turns : public FaultyDaemonTest {
 protected:
  // With slow launches it takes seconds. It ends with the test.
  void begin_tuning(int64_t batch) {
    tunings.push_back(std::async(std::launch::async, [=, this] {
      Problem batched = problem_of(8, 8, 8);
      batched.batch = batch;
      try {
        Client(daemon.options()).tune({{batched}}, [&](const TuneEvent& /*event*/) {
          if (has_ended) {
            throw Error(ErrorCode::kCancelled, "enough");
          }
        });
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kCancelled);
      }
    }));
    EXPECT_TRUE(eventually([&] { return device_status().queued == tunings.size(); }));
  }

  ~Turns() override { has_ended = true; }

  std::atomic<bool> has_ended = false;
  std::vector<std::future<void>> tunings;
};

TEST_F(Turns, LookUpsPlansAndListsGetInDuringALongTuning) {
  start();
  const Ones sum = accumulating_ones(client, problem);
  client.tune(checked(sum.gemm).problem);
  daemon.set_fault("slow");
  begin_tuning(10);
  await_tuning();
  auto plan = std::async(std::launch::async, [&] { return client.plan(sum.gemm).match(); });
  EXPECT_EQ(client.query(checked(sum.gemm).problem).match, Match::kExact);
  EXPECT_EQ(client.run(sum.gemm).match, Match::kExact);
  EXPECT_EQ(plan.get(), Match::kExact);
  EXPECT_EQ(sum.out.values(), Values{32});
  EXPECT_EQ(device_status().tunings, 1);
  EXPECT_EQ(device_status().queued, 1);
}

TEST_F(Turns, ALookUpDoesNotWaitEvenForAHungWorker) {
  start({"--hang-timeout", "600"});
  client.tune(problem);
  daemon.set_fault("hang");
  begin_tuning(1);
  EXPECT_EQ(client.query(problem).match, Match::kExact);
  EXPECT_TRUE(client.tune(problem).cached);
  EXPECT_EQ(rows().size(), 1);
  EXPECT_EQ(device_status().worker_faults, 0);
}

TEST_F(Turns, AVerificationGoesBeforeTheTuningsThatWait) {
  start();
  daemon.set_fault("slow");
  for (const int64_t batch : {4, 20, 21}) {
    begin_tuning(batch);
  }
  client.pin(problem, client.query(problem).tuning.winner.config);
  EXPECT_EQ(device_status().tunings, 1);
}

TEST_F(Turns, AContendedTuningIsRedoneOnItsFirstUseAfterARestart) {
  start();
  daemon.set_fault("contended");
  ASSERT_TRUE(client.tune(problem).tuning.contended);
  daemon.set_fault("none");
  daemon.stop(SIGKILL);
  start();
  const Ones call(client, problem);
  client.run(call.gemm, {OnMiss::kNever});
  EXPECT_EQ(device_status().background, 0);
  client.run(call.gemm);
  EXPECT_TRUE(eventually([&] { return !client.query(problem).tuning.contended; }));
}

}  // namespace
}  // namespace gemmd::test
