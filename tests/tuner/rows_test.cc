// Which search a row stands for, its counts, and listing and pruning.

#include <thread>

#include "tests/tuner/support.h"

namespace gemmd {
namespace {

class Rows : public CacheTest {
 protected:
  Result store_flagged(const Config& winner, double time_us, bool Tuning::*flag,
                       const TuneOptions& options = {}) {
    Result result = tuned(small, winner, time_us);
    result.tuning.*flag = true;
    return cache->store(catalog, result, options);
  }

  bool is_settled(const TuneOptions& options) {
    return cache->already_tuned(catalog, small, options).has_value();
  }

  void store_three() {
    store(problem_of(1, 64, 512), ours(1), 30);
    store(problem_of(2, 64, 512), vendor(), 100);
    store(problem_of(3, 32, 32, DType::kF16), ours(3), 10);
  }
};

TEST_F(Rows, ASearchThatWasCutShortSettlesOnlyABudgetAsSmall) {
  store_flagged(ours(1), 50, &Tuning::partial, {.budget_s = 0.5});
  EXPECT_TRUE(is_settled({.budget_s = 0.5}));
  EXPECT_FALSE(is_settled({.budget_s = 0.6}));
  EXPECT_FALSE(is_settled({}));
  store(small, ours(2), 60);
  EXPECT_EQ(served(small), ours(2));
  EXPECT_TRUE(is_settled({.budget_s = 100}));
  EXPECT_FALSE(is_settled({.exhaustive = true}));
  cache->store(catalog, tuned(small, ours(3)), {.exhaustive = true});
  EXPECT_TRUE(is_settled({.exhaustive = true}));
}

TEST_F(Rows, ALesserSearchDisplacesOnlyASlowerWinner) {
  store(small, ours(1), 50);
  EXPECT_EQ(store_flagged(ours(2), 60, &Tuning::partial).tuning.winner.config, ours(1));
  store_flagged(ours(3), 60, &Tuning::contended);
  EXPECT_EQ(served(small), ours(1));
  EXPECT_FALSE(look_up(small).tuning.contended);
  store_flagged(ours(4), 40, &Tuning::partial);
  EXPECT_EQ(served(small), ours(4));
  EXPECT_FALSE(look_up(small).tuning.partial);
  EXPECT_EQ(cache->candidates(catalog, small).size(), 5);
}

TEST_F(Rows, ASearchOfOneFamilySettlesOnlyThatFamily) {
  const TuneOptions only_ours{.only_family = "ours"};
  cache->store(catalog, tuned(small, ours(1), 120), only_ours);
  EXPECT_TRUE(is_settled(only_ours));
  EXPECT_FALSE(is_settled({}));
  store(small, vendor(), 100);
  EXPECT_FALSE(is_settled(only_ours));
  EXPECT_EQ(cache->store(catalog, tuned(small, ours(2), 110), only_ours).tuning.winner.config,
            ours(2));
  EXPECT_EQ(served(small), vendor());
  EXPECT_EQ(cache->already_tuned(catalog, small, only_ours).value_or(Result{}).tuning.winner.config,
            ours(2));
}

TEST_F(Rows, AnUntunedResultLeavesOnlyItsBars) {
  Result result{small, Match::kDefault};
  result.tuning.candidates = {{ours(1), Verdict::kWrong}, {ours(2), Verdict::kRefused}};
  cache->store(catalog, result);
  EXPECT_THAT(listed_m(), IsEmpty());
  EXPECT_EQ(cache->hints(catalog, small).barred.size(), 1);
}

TEST_F(Rows, CountHitsLaunchesAndTheTimeSaved) {
  store(small, ours(1), 60);
  cache->count_use(catalog, small, Match::kExact, 2, 10);
  EXPECT_EQ(look_up(small).hits, 2);
  restart();
  cache->count_use(catalog, small, Match::kExact, 1, 5);
  store(small, ours(2), 70);
  const CacheStatus status = cache->status();
  EXPECT_EQ(status.rows, 1);
  EXPECT_EQ(status.hits, 3);
  EXPECT_EQ(status.launches, 15);
  EXPECT_EQ(status.saved_us, 15 * (100 - 70));
  EXPECT_EQ(look_up(small).launches, 15);
}

TEST_F(Rows, MissesAreLoggedUntilTheyAreTuned) {
  const Problem often = with_tokens(small, 7);
  cache->count_use(catalog, small, Match::kDefault, 1, 0);
  cache->count_use(catalog, often, Match::kNearest, 1, 4);
  cache->count_use(catalog, with_tokens(small, 0), Match::kDefault, 1, 0);
  restart();
  cache->count_use(catalog, often, Match::kNearest, 0, 4);
  ASSERT_EQ(cache->misses().size(), 2);
  EXPECT_EQ(cache->misses({}, 1).at(0).problem, often);
  EXPECT_EQ(cache->misses().at(0).count, 9);
  EXPECT_THAT(cache->misses(DeviceKey{"sm_80", "A100", 108}), IsEmpty());
  store(often, ours(1));
  cache->count_use(catalog, often, Match::kNearest, 0, 4);
  EXPECT_EQ(cache->status().misses, 1);
  EXPECT_EQ(cache->misses().at(0).problem, small);
}

TEST_F(Rows, AreFiltered) {
  store_three();
  EXPECT_THAT(listed_m({.m = 2}), ElementsAre(2));
  EXPECT_THAT(listed_m({.n = 64, .k = 512, .family = "ours"}), ElementsAre(1));
  EXPECT_THAT(listed_m({.dtype = DType::kF16}), ElementsAre(3));
  EXPECT_THAT(listed_m({.layout = Layout::kNN}), IsEmpty());
  EXPECT_THAT(listed_m({.device = DeviceKey{"sm_90", "Test GPU", 114}}), IsEmpty());
  EXPECT_THAT(listed_m({.text = "X64x512 tn"}), ElementsAre(1, 2));
  EXPECT_THAT(listed_m({.text = "id=3"}), ElementsAre(3));
  EXPECT_THAT(listed_m({.family = "' OR 1=1 --"}), IsEmpty());
  EXPECT_THAT(listed_m({.unused_for_s = 3600}), IsEmpty());
  EXPECT_EQ(cache->count({.n = 64}), 2);
  EXPECT_EQ(cache->count({.text = "test gpu"}), 3);
}

TEST_F(Rows, AreSortedAndPaged) {
  store_three();
  cache->count_use(catalog, problem_of(2, 64, 512), Match::kExact, 1, 1);
  EXPECT_THAT(listed_m(), ElementsAre(3, 1, 2));
  EXPECT_THAT(listed_m({}, {.descending = true}), ElementsAre(2, 1, 3));
  EXPECT_THAT(listed_m({}, {RowOrder::kFlops, true}), ElementsAre(2, 1, 3));
  EXPECT_THAT(listed_m({}, {RowOrder::kTime}), ElementsAre(3, 1, 2));
  EXPECT_THAT(listed_m({}, {RowOrder::kGain}), ElementsAre(2, 1, 3));
  EXPECT_THAT(listed_m({}, {RowOrder::kTunedAt}), ElementsAre(1, 2, 3));
  for (const RowOrder order : {RowOrder::kHits, RowOrder::kLaunches, RowOrder::kUsedAt}) {
    EXPECT_THAT(listed_m({}, {order, true, 0, 1}), ElementsAre(2));
  }
  EXPECT_THAT(listed_m({}, {.offset = 1, .limit = 1}), ElementsAre(1));
  EXPECT_THAT(listed_m({.text = "bf16"}, {.offset = 1, .limit = 5}), ElementsAre(2));
}

TEST_F(Rows, PruningSparesPinsAndHasADryRun) {
  store_three();
  cache->pin(catalog, problem_of(1, 64, 512), {ours(1), Verdict::kTimed, 1});
  EXPECT_EQ(cache->prune({.family = "ours"}, true), 1);
  EXPECT_EQ(cache->status().rows, 3);
  EXPECT_EQ(cache->prune({}, false), 2);
  EXPECT_THAT(listed_m(), ElementsAre(1));
  EXPECT_EQ(cache->prune({.state = RowState::kPinned}, false), 1);
  EXPECT_EQ(cache->status().rows, 0);
  EXPECT_THAT(cache->check(), IsEmpty());
}

TEST_F(Rows, PruningSparesARowThatIsTunedMeanwhile) {
  store(small, ours(1));
  catalog.fingerprints["ours"] = "o2";
  EXPECT_EQ(cache->prune({.state = RowState::kStale}, false,
                         [&](const CacheRow& row) { store(row.result.problem, ours(2)); }),
            0);
  EXPECT_EQ(served(small), ours(2));
}

TEST_F(Rows, ThreadsOfTwoCachesShareOneFile) {
  Cache second(file, {&catalog});
  const auto fill = [&](Cache& each, int first_m) {
    for (int m = first_m; m <= 100; m += 4) {
      each.store(catalog, tuned(with_tokens(small, m), ours(m)));
      EXPECT_EQ(each.look_up(catalog, with_tokens(small, m)).result.tuning.winner.config, ours(m));
      each.count_use(catalog, with_tokens(small, m), Match::kExact, 1, 0);
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int i = 1; i <= 4; ++i) {
      threads.emplace_back(fill, std::ref(i % 2 == 0 ? *cache : second), i);
    }
  }
  second.flush();
  EXPECT_EQ(cache->status().rows, 100);
  EXPECT_EQ(cache->status().hits, 100);
}

}  // namespace
}  // namespace gemmd
