// Limits of time and memory, cancelling, crashes and the compiler's threads.

#include <condition_variable>
#include <future>
#include <mutex>
#include <set>
#include <thread>

#include "tests/tuner/support.h"
#include "tuner/tuner.h"

namespace gemmd {
namespace {

// Long enough for any machine; only a failing test waits for it.
constexpr std::chrono::seconds kPatience(60);

Problem budget_problem() { return problem_of(16, 16, 16, DType::kF32); }

TEST(Budget, EndsWithinTheBudgetPlusOneCandidate) {
  ScriptedBackend backend;
  for (int i = 0; i < 100; ++i) {
    backend.scripts.push_back({ours(i), 20'000});
  }
  const Result result =
      Tuner(backend).tune(budget_problem(), {.budget_s = 0.05}, {}, backend.hooks());
  EXPECT_LE(backend.clock_s, 0.05 + 0.02);
  EXPECT_EQ(result.match, Match::kExact);
  EXPECT_TRUE(result.tuning.partial);
  EXPECT_EQ(result_for(result.tuning.candidates, ours(99)).verdict, Verdict::kSkipped);

  const ScratchFolder folder;
  Cache cache(folder / "cache.db");
  cache.store(backend.catalog(), result, {.budget_s = 0.05});
  EXPECT_EQ(cache.count({.state = RowState::kPartial}), 1);
}

TEST(Budget, DoesNotCountWorkDoneBetweenRounds) {
  ScriptedBackend backend({{vendor(), 20}, {ours(1), 15}, {ours(2), 10}});
  TuneHooks hooks = backend.hooks();
  hooks.between_rounds = [&] { backend.clock_s += 100; };
  const Tuning tuning = Tuner(backend).tune(budget_problem(), {.budget_s = 1}, {}, hooks).tuning;
  EXPECT_FALSE(tuning.partial);
  EXPECT_EQ(tuning.winner.config, ours(2));
}

TEST(Budget, MustBeATime) {
  ScriptedBackend backend({{ours(1)}});
  EXPECT_THAT(failure_of(ErrorCode::kInvalidArgument,
                         [&] { Tuner(backend).tune(budget_problem(), {.budget_s = -1}); }),
              HasSubstr("the budget is -1 s"));
}

TEST(Budget, FiveHundredShapesLeaveNoMemoryHeld) {
  ScriptedBackend backend({{ours(1), 30'000}});
  Tuner tuner(backend);
  for (int m = 1; m <= 500; ++m) {
    ASSERT_EQ(tuner.tune(problem_of(m, 8, 8), {}, {}, backend.hooks()).match, Match::kExact) << m;
    ASSERT_EQ(backend.held_bytes, 0);
  }
}

TEST(Budget, AProblemOverTheScratchCapIsLeftUntunedAndSaysSo) {
  ScriptedBackend backend({{ours(1)}});
  const Result result =
      Tuner(backend).tune(problem_of(2048, 2048, 2048), {.scratch_bytes = 1 << 20});
  EXPECT_EQ(result.match, Match::kDefault);
  EXPECT_THAT(result.note, HasSubstr("scratch memory, but may use 1048576"));
  EXPECT_EQ(backend.peak_bytes, 0);
}

TEST(Budget, CopiesOfBStayUnderTheScratchCap) {
  ScriptedBackend backend({{ours(1)}});
  backend.device.info.cache_bytes = 50 << 20;
  const Result result =
      Tuner(backend).tune(problem_of(1, 256, 256), {.scratch_bytes = 3 << 20}, {}, backend.hooks());
  EXPECT_EQ(result.match, Match::kExact);
  EXPECT_LE(backend.peak_bytes, 3 << 20);
}

TEST(Budget, AnEmptyProblemIsNotTuned) {
  ScriptedBackend backend({{ours(1)}});
  EXPECT_THAT(Tuner(backend).tune(problem_of(4, 4, 0)).note, HasSubstr("it is empty"));
}

TEST(Cancelling, StopsAtAnyPointWithNothingRunningOrHeld) {
  ScriptedBackend backend({{vendor(), 20}, {ours(1), 10}});
  Tuner tuner(backend);
  for (const int last_replay : {0, 1, 4, 7}) {
    int replays = 0;
    const Config* running = nullptr;
    backend.before_replay = [&](const Config&, std::span<const Gemm>) { ++replays; };
    TuneHooks hooks = backend.hooks();
    hooks.cancelled = [&] { return replays >= last_replay; };
    hooks.running = [&](const Config* config) { running = config; };
    failure_of(ErrorCode::kCancelled, [&] { tuner.tune(budget_problem(), {}, {}, hooks); });
    EXPECT_LE(replays, last_replay + 1);
    EXPECT_EQ(running, nullptr);
    EXPECT_EQ(backend.held_bytes, 0);
  }
}

TEST(Crash, IsBlamedOnItsConfigWhichIsThenKeptOff) {
  ScriptedBackend backend({{vendor(), 20}, {ours(1), 5, Flaw::kCrashes}, {ours(2), 10}});
  Config suspect;
  TuneHooks hooks = backend.hooks();
  hooks.running = [&](const Config* config) { suspect = config != nullptr ? *config : Config{}; };
  backend.before_replay = [&](const Config& config, std::span<const Gemm> /*gemms*/) {
    EXPECT_EQ(config, suspect);
  };
  failure_of(ErrorCode::kDeviceFault,
             [&] { Tuner(backend).tune(budget_problem(), {}, {}, hooks); });
  EXPECT_EQ(suspect, ours(1));

  const TuneHints hints{.barred = {{suspect, Verdict::kCrashed, 0, "it killed the worker"}}};
  const Tuning tuning = Tuner(backend).tune(budget_problem(), {}, hints, hooks).tuning;
  EXPECT_EQ(tuning.winner.config, ours(2));
  EXPECT_EQ(result_for(tuning.candidates, ours(1)).verdict, Verdict::kCrashed);
}

// Holds each build until so many different configs have reached the compiler.
class Gathering {
 public:
  explicit Gathering(size_t wanted) : wanted_(wanted) {}

  void arrive(const Config& config) {
    const std::lock_guard lock(mutex_);
    arrived_.insert(config);
    changed_.notify_all();
  }

  bool wait() {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, kPatience, [&] { return arrived_.size() >= wanted_; });
  }

 private:
  size_t wanted_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<Config> arrived_;
};

TEST(Compiling, RunsInParallel) {
  if (std::thread::hardware_concurrency() < 2) {
    GTEST_SKIP() << "there is one core";
  }
  ScriptedBackend backend({{ours(1)}, {ours(2)}});
  Gathering both(2);
  backend.before_build = [&](const Config& config) {
    both.arrive(config);
    EXPECT_TRUE(both.wait());
  };
  Tuner(backend).tune(budget_problem(), {}, {}, backend.hooks());
}

TEST(Compiling, AheadOfTimeDoesNotWaitForTheCompiler) {
  ScriptedBackend backend({{ours(1)}, {ours(2)}, {ours(3)}});
  Gathering all(3);
  std::promise<void> returned;
  backend.before_build = [&, go = returned.get_future().share()](const Config& config) {
    EXPECT_EQ(go.wait_for(kPatience), std::future_status::ready);
    all.arrive(config);
  };
  Tuner tuner(backend);
  tuner.precompile({budget_problem()});
  returned.set_value();
  EXPECT_TRUE(all.wait());
}

}  // namespace
}  // namespace gemmd
