// What the cache may grow to, with limits that are small enough to reach.

#include <fstream>

#include "tests/tuner/support.h"

namespace gemmd {
namespace {

class LimitedCache : public CacheTest {
 protected:
  void limit_to(const CacheLimits& limits) {
    cache.reset();
    cache = std::make_unique<Cache>(file, std::vector<const Catalog*>{&catalog}, limits);
  }

  static Problem numbered(int64_t m) { return problem_of(m, 64, 64); }

  void store_rows(int64_t count) {
    for (int64_t m = 1; m <= count; ++m) {
      store(numbered(m), ours(1));
    }
  }

  std::string refusal_of(const Problem& problem) {
    return failure_of(ErrorCode::kResourceExhausted,
                      [&] { cache->require_room(catalog, problem); });
  }
};

TEST_F(LimitedCache, AFullFileKeepsItsRowsAndCountsAndHasRoomAfterAPrune) {
  limit_to({.size_bytes = 64 << 10});
  cache->require_room(catalog, small);
  store_rows(100);
  EXPECT_THAT(refusal_of(small), HasSubstr("limit of 65536 bytes"));
  cache->require_room(catalog, numbered(1));
  cache->count_use(catalog, numbered(1), Match::kExact, 3, 0);

  limit_to({.size_bytes = 64 << 10});
  EXPECT_EQ(listed_m().size(), 100);
  EXPECT_EQ(look_up(numbered(1)).hits, 3);
  EXPECT_THAT(cache->status().failure, HasSubstr("prune it"));
  EXPECT_EQ(cache->prune({}, false), 100);
  cache->require_room(catalog, small);
  EXPECT_EQ(cache->status().failure, "");
}

TEST_F(LimitedCache, AnImportThatDoesNotFitMergesNothing) {
  store_rows(100);
  const std::string text = move_out();
  limit_to({.size_bytes = 64 << 10});
  store(small, ours(2));
  EXPECT_THAT(failure_of(ErrorCode::kResourceExhausted, [&] { import({text}); }),
              HasSubstr("limit of 65536 bytes"));
  EXPECT_THAT(listed_m(), ElementsAre(small.m));
  EXPECT_EQ(cache->status().failure, "");
}

TEST_F(LimitedCache, AFullFileTakesAnImportThatAddsNothing) {
  store_rows(100);
  limit_to({.size_bytes = 64 << 10});
  EXPECT_EQ(import({exported()}).kept, 100);
}

TEST_F(LimitedCache, UnsavedResultsAndCountsAreBoundedAndTheResultsKept) {
  cache.reset();
  std::ofstream(file) << std::string(4096, 'x');
  limit_to({.unsaved_changes = 3, .unsaved_counts = 2});
  store_rows(2);
  cache->require_room(catalog, small);
  store(numbered(3), ours(1));
  EXPECT_THAT(refusal_of(small), HasSubstr("holds 3 unsaved results"));
  for (int64_t m = 1; m <= 3; ++m) {
    cache->count_use(catalog, numbered(m), Match::kExact, 1, 0);
    cache->count_use(catalog, numbered(10 + m), Match::kNearest, 1, 0);
  }
  EXPECT_EQ(cache->status().hits, 2);
  EXPECT_EQ(cache->misses().size(), 2);

  std::filesystem::remove(file);
  cache->flush();
  cache->require_room(catalog, small);
  restart();
  EXPECT_THAT(listed_m(), ElementsAre(1, 2, 3));
}

TEST_F(LimitedCache, TheMissLogForgetsTheRarest) {
  limit_to({.misses = 2});
  for (const int64_t m : {5, 1, 9, 3}) {
    cache->count_use(catalog, numbered(m), Match::kDefault, m, 0);
  }
  const std::vector<CacheMiss> misses = cache->misses();
  ASSERT_EQ(misses.size(), 2);
  EXPECT_EQ(misses[0].problem, numbered(9));
  EXPECT_EQ(misses[1].problem, numbered(5));
}

}  // namespace
}  // namespace gemmd
