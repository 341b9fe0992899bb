// The calls that tune, and those that look after the cache.

#include <fmt/core.h>

#include <future>
#include <regex>
#include <sstream>

#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

class Tunings : public DaemonTest {
 protected:
  // Each problem's last event, in the order in which they came.
  std::vector<TuneEvent> endings(const TuneRequest& request, bool bench = false) {
    std::vector<TuneEvent> events;
    const auto keep = [&](const TuneEvent& event) {
      if (event.result || event.error) {
        events.push_back(event);
      }
    };
    bench ? client.bench(request, keep) : client.tune(request, keep);
    return events;
  }

  // Empties the cache, and imports its rows again with a change to their text.
  void reimport_with(const std::string& pattern, const std::string& replacement) {
    const std::string text = export_text();
    const std::string changed = std::regex_replace(text, std::regex(pattern), replacement,
                                                   std::regex_constants::format_first_only);
    ASSERT_NE(changed, text);
    client.prune_cache({}, false);
    import_text(changed);
  }

  const Problem small = problem_of(8, 8, 8);
  const Problem large = problem_of(16, 32, 64);
};

TEST_F(Tunings, CachedResultsComeFirstAndABadProblemEndsOnlyItself) {
  client.tune(small);
  const auto events = endings({{large, problem_of(-1, 8, 8), small}});
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[0].index, 1);
  EXPECT_THAT(events[0].error.value().what(), HasSubstr("m is -1"));
  EXPECT_EQ(events[1].index, 2);
  EXPECT_TRUE(events[1].result.value().cached);
  EXPECT_FALSE(events[2].result.value().cached);
  EXPECT_GT(events[2].result.value().tuning.winner.time_us, 0);
}

TEST_F(Tunings, ForceTunesAgainAndCandidatesComeOnRequest) {
  EXPECT_TRUE(client.tune(small).tuning.candidates.empty());
  for (const bool force : {false, true}) {
    const Result result =
        endings({.problems = {small}, .force = force, .with_candidates = true})[0].result.value();
    EXPECT_EQ(result.cached, !force);
    EXPECT_FALSE(result.tuning.candidates.empty());
  }
  EXPECT_EQ(device_status().tunings, 2);
}

TEST_F(Tunings, ManyClientsShareOneTuning) {
  std::vector<std::future<Result>> results(8);
  for (auto& result : results) {
    result = std::async(std::launch::async, [&] { return Client(daemon.options()).tune(large); });
  }
  for (auto& result : results) {
    const Config winner = result.get().tuning.winner.config;
    EXPECT_EQ(winner, client.query(large).tuning.winner.config);
  }
  EXPECT_EQ(device_status().tunings, 1);
}

TEST_F(Tunings, ABackgroundMissIsAnsweredNowAndTunedLater) {
  const Ones call(client, large);
  EXPECT_EQ(client.run(call.gemm, {OnMiss::kBackground}).match, Match::kDefault);
  EXPECT_EQ(call.out.values(), Values{64});
  EXPECT_TRUE(eventually([&] { return client.query(large).match == Match::kExact; }));
}

TEST_F(Tunings, WhatTheTotalBudgetLeavesHasANote) {
  const auto events = endings({.problems = {small, large}, .total_budget_s = 1e-9});
  ASSERT_EQ(events.size(), 2);
  EXPECT_THAT(events[1].result.value().note, HasSubstr("total budget"));
  EXPECT_EQ(device_status().tunings, 0);
}

TEST_F(Tunings, BadOptionsAndDevicesAreNamed) {
  EXPECT_TRUE(fails(ErrorCode::kInvalidArgument, "no kernel family 'hopper'; it has packed",
                    [&] { client.tune(small, {.only_family = "hopper"}); }));
  EXPECT_TRUE(fails(ErrorCode::kInvalidArgument, "budget_s is -1",
                    [&] { client.tune(small, {.budget_s = -1}); }));
  EXPECT_TRUE(fails(ErrorCode::kNotFound, "no device 'GPU-é%41'; it serves cpu", [&] {
    Client({daemon.address(), "GPU-é%41"}).query(small);
  }));
}

TEST_F(Tunings, BenchTimesAFamilyAgainAndStoresNoTime) {
  const double stored_us = client.tune(large).tuning.winner.time_us;
  const Result timed = endings({{large}, {.only_family = "packed"}}, true).at(0).result.value();
  EXPECT_EQ(timed.tuning.winner.config.family, "packed");
  EXPECT_GT(timed.tuning.winner.time_us, 0);
  EXPECT_EQ(client.query(large).tuning.winner.time_us, stored_us);
}

TEST_F(Tunings, MemoryLevelsOffOverFiveHundredShapes) {
  const auto resident_kib_after = [&](int first, int count) {
    TuneRequest request = {.problems = {}, .options = {.budget_s = 0.001}};
    for (int n = first; n < first + count; ++n) {
      request.problems.push_back(problem_of(16, 600 - n, 32));
    }
    EXPECT_EQ(endings(request).size(), count);
    int64_t kib = 0;
    for (const int pid : {daemon.pid(), device_status().worker_pid}) {
      const std::string facts = read_file(fmt::format("/proc/{}/status", pid));
      kib += std::stoll(facts.substr(facts.find("RssAnon:") + 8));
    }
    return kib;
  };
  const int64_t early_kib = resident_kib_after(0, 100);
  // Keeping the operands of each shape would take 20 MiB.
  EXPECT_LT(resident_kib_after(100, 400), early_kib + 10 * 1024);
}

TEST_F(Tunings, ARowOfAnotherComputeUnitCountIsNoHit) {
  client.tune(small);
  reimport_with(R"("compute_units":\d+)", R"("compute_units":999)");
  const Ones call(client, small);
  EXPECT_NE(client.run(call.gemm, {OnMiss::kNever}).match, Match::kExact);
  EXPECT_EQ(call.out.values(), Values{8});
  EXPECT_EQ(client.check_cache().other_devices, 1);
}

TEST_F(Tunings, ARowOfAnotherFingerprintIsTheOnlyStaleOne) {
  client.tune({{small, large}}, {});
  reimport_with(R"("fingerprint":"\w+")", R"("fingerprint":"0000000000000000")");
  EXPECT_EQ(rows({.state = RowState::kStale}).size(), 1);
  const CheckReport report = client.check_cache();
  EXPECT_EQ(report.stale, 1);
  EXPECT_EQ(report.verified, 1);
}

TEST_F(Tunings, AnImportedConfigPastTheDevicesLimitsIsNeverLaunched) {
  client.tune(small, {.only_family = "packed"});
  reimport_with(R"("tile_n":\d+)", R"("tile_n":1099511627776)");
  const Ones call(client, small);
  EXPECT_LT(parse_config(client.run(call.gemm, {OnMiss::kNever}).config).at("tile_n"), 1 << 20);
  EXPECT_EQ(call.out.values(), Values{8});
  EXPECT_EQ(device_status().worker_faults, 0);
}

TEST_F(Tunings, RowsOfManyMessagesStreamInAndOutAndABadFileSpoilsTheWholeImport) {
  client.tune(small);
  std::istringstream lines(export_text());
  std::array<std::string, 3> parts;
  for (std::string& part : parts) {
    std::getline(lines, part);
  }
  std::string text = parts[0] + "\n";
  const size_t place = parts[1].find(R"("m":8)") + 4;
  for (int m = 9; m < 1009; ++m) {
    text += std::string(parts[1]).replace(place, 1, std::to_string(m)) + "\n";
  }
  text += parts[2];

  std::istringstream good(text);
  std::istringstream bad(parts[0] + "\nnonsense\n" + text);
  EXPECT_TRUE(fails(ErrorCode::kInvalidArgument, "bad.jsonl", [&] {
    client.import_cache(std::vector<ImportSource>{{"good.jsonl", &good}, {"bad.jsonl", &bad}});
  }));
  EXPECT_TRUE(fails(ErrorCode::kInvalidArgument, "shipped.jsonl",
                    [&] { import_text(std::string(20 << 20, 'x')); }));
  EXPECT_EQ(rows().size(), 1);

  EXPECT_EQ(import_text(text).added, 1000);
  EXPECT_EQ(std::ranges::count(export_text(), '\n'), 1003);
  EXPECT_EQ(client.prune_cache({}, true), 1001);
  EXPECT_EQ(client.prune_cache({.m = 9}, false), 1);
  EXPECT_EQ(rows().size(), 1000);
}

TEST_F(Tunings, APinHoldsUntilItIsTakenOut) {
  const Config config = parse_config("packed dot=0 split_k=1 tile_k=64 tile_m=288 tile_n=512");
  EXPECT_TRUE(client.pin(small, config).pinned);
  client.tune({.problems = {small}, .force = true}, {});
  EXPECT_EQ(client.plan(small).config(), config);
  EXPECT_TRUE(client.unpin(small));
  EXPECT_FALSE(client.unpin(small));
  EXPECT_TRUE(fails(ErrorCode::kInvalidArgument, "hopper", [&] { client.pin(small, {"hopper"}); }));
}

}  // namespace
}  // namespace gemmd::test
