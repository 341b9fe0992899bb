#include <csignal>
#include <cstdlib>

#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

class FullCache : public UnstartedDaemonTest {
 protected:
  // One row is there, and the limit is less than any file's size.
  void SetUp() override {
    daemon.start();
    winner = client.tune(known).tuning.winner.config;
    daemon.stop(SIGTERM);
    setenv("GEMMD_FAULTY_CACHE_BYTES", "1000", 1);
    daemon.start({}, "gemmd_faulty");
    unsetenv("GEMMD_FAULTY_CACHE_BYTES");
  }

  const Problem known = problem_of(8, 8, 8);
  const Problem fresh = problem_of(16, 16, 16);
  Config winner;
};

TEST_F(FullCache, NeverFailsAGemm) {
  const Ones hit(client, known);
  EXPECT_EQ(client.run(hit.gemm).match, Match::kExact);
  EXPECT_EQ(hit.out.values(), Values{8});
  const Ones miss(client, fresh);
  EXPECT_THAT(client.run(miss.gemm).note, HasSubstr("limit of 1000 bytes"));
  EXPECT_EQ(miss.out.values(), Values{16});
  EXPECT_EQ(client.plan(fresh).match(), Match::kDefault);
  EXPECT_EQ(client.misses().at(0).problem, checked(fresh));
}

TEST_F(FullCache, RefusesNewRowsByNameAndKeepsTheOld) {
  constexpr ErrorCode kFull = ErrorCode::kResourceExhausted;
  const std::string before = export_text();
  EXPECT_TRUE(fails(kFull, "limit of 1000 bytes", [&] { client.tune(fresh); }));
  EXPECT_TRUE(fails(kFull, "limit of 1000 bytes", [&] { client.pin(fresh, winner); }));
  EXPECT_THAT(client.status().cache.failure, HasSubstr("prune it"));
  EXPECT_EQ(export_text(), before);
  EXPECT_TRUE(client.pin(known, winner).pinned);
}

}  // namespace
}  // namespace gemmd::test
