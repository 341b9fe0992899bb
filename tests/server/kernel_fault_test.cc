// Kernels that crash, hang or are wrong.

#include <future>

#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

class KernelFaults : public FaultyDaemonTest {
 protected:
  // The untuned choice, which every search tries.
  std::string first_candidate() { return to_string(client.query(problem).tuning.winner.config); }

  Verdict verdict_of(const std::string& config) {
    for (const CandidateResult& candidate : client.query(problem, true).tuning.candidates) {
      if (to_string(candidate.config) == config) {
        return candidate.verdict;
      }
    }
    return Verdict::kSkipped;
  }
};

TEST_F(KernelFaults, AWrongCandidateIsRecordedAndNeverServed) {
  start();
  const std::string culprit = first_candidate();
  daemon.set_fault("double", culprit);
  const Ones call(client, problem);
  EXPECT_NE(client.run(call.gemm).config, culprit);
  EXPECT_EQ(call.out.values(), Values{32});
  EXPECT_EQ(verdict_of(culprit), Verdict::kWrong);
}

TEST_F(KernelFaults, ACandidateThatKillsTheWorkerIsBarredWhileAnotherClientGoesOn) {
  start();
  const std::string culprit = first_candidate();
  Client other(daemon.options());
  const Ones steady = accumulating_ones(other, problem_of(8, 8, 8));
  other.pin(checked(steady.gemm).problem,
            parse_config("packed dot=0 split_k=1 tile_k=64 tile_m=288 tile_n=512"));
  daemon.set_fault("crash", culprit);

  auto tuning = std::async(std::launch::async, [&] { return client.tune(problem); });
  int runs = 0;
  do {
    other.run(steady.gemm);
    ++runs;
  } while (tuning.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready);

  EXPECT_EQ(tuning.get().match, Match::kExact);
  EXPECT_EQ(steady.out.values(), Values{8.0 * runs});
  EXPECT_EQ(verdict_of(culprit), Verdict::kCrashed);
  EXPECT_EQ(device_status().worker_faults, 2);
  client.tune({.problems = {problem}, .force = true}, {});
  EXPECT_EQ(device_status().worker_faults, 2);
}

TEST_F(KernelFaults, ACandidateThatHangsIsBarred) {
  start({"--hang-timeout", "1"});
  const std::string culprit = first_candidate();
  daemon.set_fault("hang", culprit);
  EXPECT_EQ(client.tune(problem).match, Match::kExact);
  EXPECT_EQ(verdict_of(culprit), Verdict::kHung);
}

TEST_F(KernelFaults, OneCrashDoesNotBarACandidate) {
  start();
  const std::string suspect = first_candidate();
  daemon.set_fault("crash_once", suspect);
  client.tune(problem);
  EXPECT_EQ(device_status().worker_faults, 1);
  EXPECT_EQ(verdict_of(suspect), Verdict::kTimed);
}

TEST_F(KernelFaults, AWinnerThatCrashesWhenServedIsBarredAndAnotherAnswers) {
  start();
  const std::string culprit = to_string(client.tune(problem).tuning.winner.config);
  daemon.set_fault("crash", culprit);
  const Ones call(client, problem);
  EXPECT_NE(client.run(call.gemm).config, culprit);
  EXPECT_EQ(call.out.values(), Values{32});
  EXPECT_EQ(verdict_of(culprit), Verdict::kCrashed);
}

TEST_F(KernelFaults, AListThatReadsWhatItWritesIsNotRunTwice) {
  start();
  Ones accumulating(client, problem);
  accumulating.gemm.beta = 1;
  const Ones first(client, problem);
  Gemm overwriting = first.gemm;
  overwriting.a = first.gemm.b;
  overwriting.out = first.gemm.a;
  for (const auto& list : {std::vector{accumulating.gemm}, {first.gemm, overwriting}}) {
    daemon.set_fault("crash_once");
    EXPECT_TRUE(fails(ErrorCode::kDeviceFault, "outputs are undefined",
                      [&] { client.run(list, {OnMiss::kNever}); }));
  }
  EXPECT_EQ(accumulating.out.values(), Values{32});
}

TEST_F(KernelFaults, AWinnerThatNoLongerBuildsGivesWayToTheDefault) {
  start();
  const std::string pinned = "packed dot=0 split_k=1 tile_k=64 tile_m=288 tile_n=512";
  client.pin(problem, parse_config(pinned));
  daemon.set_fault("refuse", pinned);
  const Ones call(client, problem);
  const Served served = client.run(call.gemm);
  EXPECT_EQ(served.match, Match::kDefault);
  EXPECT_THAT(served.note, HasSubstr("spills registers"));
  EXPECT_EQ(call.out.values(), Values{32});
  EXPECT_EQ(to_string(client.plan(problem).config()), served.config);
}

TEST_F(KernelFaults, AnImportedConfigIsVerifiedBeforeItsFirstUse) {
  start();
  const std::string winner = to_string(client.tune(problem).tuning.winner.config);
  const std::string text = export_text();
  client.prune_cache({}, false);
  import_text(text);
  EXPECT_TRUE(client.query(problem).unverified);
  daemon.set_fault("double", winner);
  const Ones call(client, problem);
  EXPECT_NE(client.run(call.gemm).config, winner);
  EXPECT_EQ(call.out.values(), Values{32});
}

TEST_F(KernelFaults, CheckFindsAWinnerThatHasBecomeWrong) {
  start();
  const std::string winner = to_string(client.tune(problem).tuning.winner.config);
  EXPECT_EQ(client.check_cache().verified, 1);
  daemon.set_fault("double", winner);
  const CheckReport report = client.check_cache();
  EXPECT_EQ(report.verified, 0);
  EXPECT_THAT(report.faults, ::testing::ElementsAre(HasSubstr(winner)));
  EXPECT_NE(client.query(problem).match, Match::kExact);
}

}  // namespace
}  // namespace gemmd::test
