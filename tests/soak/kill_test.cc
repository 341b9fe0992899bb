// The daemon is killed while it tunes and imports. GEMMD_SOAK_KILLS sets how often.

#include <fmt/core.h>

#include <csignal>
#include <future>
#include <map>
#include <random>
#include <sstream>
#include <thread>

#include "tests/server/fixture.h"
#include "tests/soak/setting.h"

namespace gemmd::test {
namespace {

// A round's rows are checked after this many restarts, and then pruned to keep the checks short.
constexpr int kRoundsKept = 5;
constexpr int kLongestLifeMs = 400;

// The rows of one round have the same K, and those of one import the same N too.
struct Round {
  int64_t k = 0;
  std::vector<Result> tunings = {};  // That the client was told of.
  std::vector<int> imports = {};     // The rows of each. Only the last was not acknowledged.
};

class Kills : public DaemonTest {
 protected:
  void SetUp() override {
    DaemonTest::SetUp();
    client.tune(problem_of(1, 1, 1), {.budget_s = 0.001});
    std::istringstream lines(export_text());
    std::getline(std::getline(std::getline(lines, header_), row_), end_);
    replace(row_, R"("model":")", R"("model":"Imported )");
    client.prune_cache({}, false);
  }

  std::string export_of(int rows, int64_t n, int64_t k) const {
    std::string text = header_ + '\n';
    for (int m = 1; m <= rows; ++m) {
      std::string row = row_;
      replace(row, R"("m":1,"n":1,"k":1,)", fmt::format(R"("m":{},"n":{},"k":{},)", m, n, k));
      text += row + '\n';
    }
    return text + end_ + '\n';
  }

  void tune_until_killed(Round& round) {
    TuneRequest request = {.problems = {}, .options = {.budget_s = 0.002}};
    for (int m = 1; m <= 2000; ++m) {
      request.problems.push_back(problem_of(m, 8, round.k));
    }
    EXPECT_TRUE(fails(ErrorCode::kUnavailable, "", [&] {
      Client(daemon.options()).tune(request, [&](const TuneEvent& event) {
        EXPECT_FALSE(event.error) << event.error->what();
        if (event.result) {
          round.tunings.push_back(*event.result);
        }
      });
    }));
  }

  void import_until_killed(Round& round, uint32_t seed) {
    std::mt19937 random(seed);
    Client importer(daemon.options());
    EXPECT_TRUE(fails(ErrorCode::kUnavailable, "", [&] {
      while (true) {
        const int rows = round.imports.emplace_back(1 + random() % 40);
        std::istringstream text(export_of(rows, std::ssize(round.imports), round.k));
        const ImportSource source = {"shipped.jsonl", &text};
        EXPECT_EQ(importer.import_cache({&source, 1}).added, rows);
      }
    }));
  }

  void expect_tunings_kept(const Round& round) {
    for (const Result& told : round.tunings) {
      const Result kept = client.query(told.problem);
      EXPECT_EQ(kept.match, Match::kExact) << to_string(told.problem) << " " << told.note;
      EXPECT_EQ(kept.tuning.winner.config, told.tuning.winner.config);
      EXPECT_EQ(kept.tuning.winner.time_us, told.tuning.winner.time_us);
    }
  }

  void expect_imports_kept(const Round& round) {
    std::vector<int> kept(round.imports.size());
    for (const CacheRow& row : rows({.k = round.k, .text = "Imported"})) {
      ++kept.at(row.result.problem.n - 1);
    }
    if (kept.back() == 0) {  // An import that was cut off is there whole or not at all.
      kept.back() = round.imports.back();
    }
    EXPECT_EQ(kept, round.imports);
  }

 private:
  static void replace(std::string& text, std::string_view old, std::string_view replacement) {
    text.replace(text.find(old), old.size(), replacement);
  }

  std::string header_;
  std::string row_;
  std::string end_;
};

TEST_F(Kills, LoseNothingThatAClientWasToldOf) {
  const int kills = setting("GEMMD_SOAK_KILLS", 12);
  std::mt19937 random(setting("GEMMD_SOAK_SEED", 1));
  std::map<int, Round> rounds;
  size_t tunings = 0;
  size_t imports = 0;
  for (int kill = 0; kill < kills && !HasFailure(); ++kill) {
    SCOPED_TRACE(fmt::format("kill {}", kill));
    Round& round = rounds[kill] = {.k = 8 + kill};
    const uint64_t rows_before = client.status().cache.rows;
    {
      const std::jthread tuner([&] { tune_until_killed(round); });
      const std::jthread importer([&, seed = random()] { import_until_killed(round, seed); });
      // Timed from the first work, which a slow machine may take long to reach.
      EXPECT_TRUE(eventually([&] { return device_status().tunings > 0; }));
      std::this_thread::sleep_for(std::chrono::microseconds(random() % (1000 * kLongestLifeMs)));
      daemon.stop(SIGKILL);
    }
    tunings += round.tunings.size();
    imports += round.imports.size() - 1;

    daemon.start();
    const CheckReport report = client.check_cache();
    EXPECT_THAT(report.faults, testing::IsEmpty());
    EXPECT_GE(report.rows, rows_before + round.tunings.size());
    EXPECT_EQ(client.status().cache.failure, "");
    for (const auto& [number, earlier] : rounds) {
      expect_tunings_kept(earlier);
      expect_imports_kept(earlier);
    }
    if (const auto oldest = rounds.extract(kill + 1 - kRoundsKept)) {
      client.prune_cache({.k = oldest.mapped().k}, false);
    }
  }
  fmt::print("{} kills, after {} tunings and {} imports had been acknowledged\n", kills, tunings,
             imports);
  EXPECT_GT(tunings, 0);
  EXPECT_GT(imports, 0);
}

// The import holds the write lock for longer than a tuning waits for another program's.
TEST_F(Kills, LoseNoTuningThatEndedDuringALongImport) {
  Round round = {.k = 8, .imports = {20'000}};
  const std::string text = export_of(round.imports.front(), 1, round.k);
  auto import = std::async(std::launch::async, [&] { import_text(text); });
  do {
    const Problem problem = problem_of(std::ssize(round.tunings) + 1, 8, round.k);
    round.tunings.push_back(client.tune(problem, {.budget_s = 0.002}));
  } while (round.tunings.back().note.empty() &&
           import.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready);
  daemon.stop(SIGKILL);
  import.wait();
  daemon.start();
  expect_tunings_kept(round);
}

}  // namespace
}  // namespace gemmd::test
