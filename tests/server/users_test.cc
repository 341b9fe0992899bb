// A daemon of one unprivileged user, and clients of others.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <csignal>

#include "client/lib/attachment.h"
#include "tests/server/fixture.h"
#include "tests/server/other_user.h"

namespace gemmd::test {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kOwner = 60001;
constexpr uid_t kMember = 60002;
constexpr uid_t kStranger = 60003;
constexpr gid_t kTeam = 60010;
constexpr ErrorCode kDenied = ErrorCode::kPermissionDenied;

// As "OWNER:GROUP MODE".
std::string ownership(const fs::path& path) {
  struct stat facts = {};
  stat(path.c_str(), &facts);
  return fmt::format("{}:{} {:o}", facts.st_uid, facts.st_gid, facts.st_mode & ALLPERMS);
}

class Users : public UnstartedDaemonTest {
 protected:
  void SetUp() override {
    if (!ActingAs::is_possible()) {
      GTEST_SKIP() << "only root can act as other users";
    }
    ASSERT_EQ(chown(daemon.folder().c_str(), kOwner, kOwner), 0);
    fs::permissions(daemon.folder(), fs::perms(0711));
    trust("60001");
  }

  void TearDown() override {
    unsetenv("GEMMD_TRUST_USER");
    UnstartedDaemonTest::TearDown();
  }

  static void trust(const char* user) { setenv("GEMMD_TRUST_USER", user, 1); }

  void start(const std::vector<std::string>& flags = {}) {
    const ActingAs owner(kOwner, {kTeam});
    daemon.start(flags, program);
  }

  void start_for_team() { start({"--group", "60010"}); }

  // A client of its own, so that it has no connection that was made as somebody else.
  Client new_client() const { return Client(daemon.options()); }

  void expect_both_sockets_refuse(const std::string& words) const {
    EXPECT_TRUE(fails(kDenied, words, [&] { new_client().status(); }));
    EXPECT_TRUE(fails(kDenied, words, [&] { new_client().allocate_shared(64); }));
  }

  // The build folder may be closed to other users.
  const Descriptor program_file{open(program_path("gemmd").c_str(), O_RDONLY | O_CLOEXEC)};
  const std::string program = fmt::format("/proc/self/fd/{}", program_file.get());
  const fs::path side_socket = Address(daemon.address()).side_socket();
  const Problem problem = problem_of(8, 8, 8);
};

TEST_F(Users, WithNoGroupOnlyTheOwnerAndRootGetIn) {
  start();
  EXPECT_EQ(ownership(daemon.socket()), "60001:60001 600");
  EXPECT_EQ(ownership(side_socket), "60001:60001 600");
  EXPECT_EQ(new_client().status().pid, daemon.pid());
  {
    const ActingAs owner(kOwner);
    EXPECT_EQ(new_client().status().pid, daemon.pid());
  }
  const ActingAs member(kMember, {kTeam, kOwner});
  expect_both_sockets_refuse("this user may not connect");
}

TEST_F(Users, AStrangerIsRefusedEvenIfTheSocketsAreLeftOpenToAll) {
  for (const bool has_group : {false, true}) {
    has_group ? start_for_team() : start();
    fs::permissions(daemon.socket(), fs::perms::all);
    fs::permissions(side_socket, fs::perms::all);
    {
      const ActingAs stranger(kStranger, {kTeam + 1});
      EXPECT_TRUE(fails(kDenied,
                        has_group ? "serves user 60001 and group 60010, not user 60003"
                                  : "serves user 60001, not user 60003",
                        [&] { new_client().allocate_shared(64); }));
      // Nothing that a stranger sends is read, so gRPC cannot say why.
      EXPECT_TRUE(
          fails(ErrorCode::kUnavailable, "closed the connection", [&] { new_client().status(); }));
    }
    daemon.stop(SIGTERM);
  }
}

TEST_F(Users, AClientTakesNothingFromADaemonWhoseUserItHasNotNamed) {
  start_for_team();
  for (const char* name : {"", "60003", "root", "no such user", "60001x"}) {
    trust(name);
    expect_both_sockets_refuse("belongs to user 60001");  // Not even as root.
    const ActingAs member(kMember, {kTeam});
    EXPECT_TRUE(fails(kDenied, "GEMMD_TRUST_USER=60001", [&] { new_client().plan(problem); }));
  }
  trust("60001");
  EXPECT_EQ(device_status().worker_starts, 0);
}

TEST_F(Users, AMemberOfTheGroupTunesAndRunsGemmsBothWays) {
  start_for_team();
  EXPECT_EQ(ownership(daemon.socket()), "60001:60010 660");
  EXPECT_EQ(ownership(side_socket), "60001:60010 660");
  {
    const ActingAs by_primary_group(kTeam);
    EXPECT_EQ(new_client().query(problem).match, Match::kDefault);
  }
  const ActingAs member(kMember, {kTeam});
  Client guest = new_client();
  const Ones ones(guest, problem);
  EXPECT_EQ(guest.run(ones.gemm).match, Match::kExact);
  EXPECT_EQ(ones.out.values(), Values{8});
  EXPECT_EQ(guest.plan(problem).match(), Match::kExact);
  EXPECT_TRUE(guest.tune(problem).cached);
}

TEST_F(Users, OnlyTheOwnerAndRootLookAfterTheCache) {
  start_for_team();
  const Config winner = client.tune(problem).tuning.winner.config;
  client.pin(problem, winner);
  const std::string before = export_text();
  const std::vector<std::pair<std::string, std::function<void(Client&)>>> actions = {
      {"may import",
       [&](Client& by) {
         std::istringstream text(before);
         by.import_cache({{{"mine.jsonl", &text}}});
       }},
      {"may check the cache", [](Client& by) { by.check_cache(); }},
      {"may open the dashboard", [](Client& by) { by.dashboard_url(); }},
      {"may unpin", [&](Client& by) { by.unpin(problem); }},
      {"may pin", [&](Client& by) { by.pin(problem, winner); }},
      {"may prune", [](Client& by) { by.prune_cache({.state = RowState::kPinned}, false); }}};
  for (const auto& action : actions) {
    const ActingAs member(kMember, {kTeam});
    Client guest = new_client();
    EXPECT_TRUE(
        fails(kDenied, "own user (60001) and root " + action.first, [&] { action.second(guest); }));
  }
  EXPECT_EQ(export_text(), before);
  for (const auto& [words, action] : actions) {
    EXPECT_NO_THROW(action(client)) << words;
    const ActingAs owner(kOwner);
    Client own = new_client();
    EXPECT_NO_THROW(action(own)) << words;
  }
  EXPECT_TRUE(rows().empty());
}

TEST_F(Users, AMemberCannotReplaceOrSkimpATuning) {
  start_for_team();
  const ActingAs member(kMember, {kTeam});
  const std::vector<Problem> list = {problem};
  for (const TuneRequest& request :
       std::vector<TuneRequest>{{.problems = list, .force = true},
                                {.problems = list, .total_budget_s = 1e-3},
                                {list, {.only_family = "packed"}},
                                {list, {.exhaustive = true}},
                                {list, {.budget_s = 1e-3}},
                                {list, {.scratch_bytes = 1 << 20}}}) {
    const auto ignore = [](const TuneEvent& /*event*/) {};
    EXPECT_TRUE(fails(kDenied, "tuning", [&] { client.tune(request, ignore); }));
    EXPECT_TRUE(fails(kDenied, "tuning", [&] { client.bench(request, ignore); }));
  }
  client::Channel channel(daemon.options());
  const client::Attachment attachment(channel);
  const auto expect_refused = [&](const char* method, auto request) {
    request.mutable_tune_options()->set_budget_s(1e-3);
    EXPECT_TRUE(fails(kDenied, "budget", [&] {
      channel.call<v1::Empty>(method, request, {.token = attachment.token()});
    }));
  };
  expect_refused("GetPlan", v1::GetPlanRequest());
  expect_refused("Run", v1::RunRequest());
  EXPECT_TRUE(rows().empty());
}

TEST_F(Users, AMemberReachesNoMemoryButItsOwn) {
  start_for_team();
  const Ones owners(client, problem);
  const ActingAs member(kMember, {kTeam});
  client::Channel channel(daemon.options());
  const client::Attachment attachment(channel);
  const auto send = [&](const char* method, const auto& request) {
    channel.call<v1::Empty>(method, request, {.token = attachment.token()});
  };
  for (uint64_t id = 1; id <= 3; ++id) {  // The numbers that a new daemon gives.
    v1::RunRequest run;
    to_wire(problem, *run.add_gemms()->mutable_problem());
    for (const Role role : {Role::kA, Role::kB, Role::kOut}) {
      add_operand(*run.mutable_gemms(0), role).set_buffer(id);
    }
    EXPECT_TRUE(fails(ErrorCode::kNotFound, "has no buffer", [&] { send("Run", run); }));
    v1::Buffer buffer;
    buffer.set_id(id);
    EXPECT_TRUE(
        fails(ErrorCode::kNotFound, "has no buffer", [&] { send("ReleaseBuffer", buffer); }));
  }
  v1::RegisterBufferRequest handle;
  handle.set_ipc_handle(std::string(64, 'x'));
  EXPECT_TRUE(fails(kDenied, "may register GPU memory", [&] { send("RegisterBuffer", handle); }));
  EXPECT_EQ(client.status().buffers, 3);
  EXPECT_EQ(owners.out.values(), Values{0});
}

TEST_F(Users, AFolderThatTheDaemonMakesLetsInOnlyWhomItServes) {
  for (const bool has_group : {false, true}) {
    const fs::path folder = daemon.folder() / (has_group ? "shared" : "private");
    std::vector<std::string> flags = {"--listen",    "unix:" + (folder / "socket").native(),
                                      "--cache",     daemon.cache(),
                                      "--device",    "cpu",
                                      "--idle-exit", "0.01"};
    if (has_group) {
      flags.insert(flags.end(), {"--group", "60010"});
    }
    const ActingAs owner(kOwner, {kTeam});
    EXPECT_EQ(daemon.run_other(flags, program).status, 0);
    EXPECT_EQ(ownership(folder), has_group ? "60001:60010 710" : "60001:60001 700");
  }
}

TEST_F(Users, ADaemonDoesNotStartInAnothersFolderOrForAGroupThatIsNotItsOwn) {
  const auto refusal = [&](const std::string& group) {
    const auto ending = daemon.run_other({"--listen", daemon.address(), "--cache", daemon.cache(),
                                          "--device", "cpu", "--idle-exit", "1", "--group", group},
                                         program);
    return fmt::format("{} {}", ending.status, ending.output);
  };
  {
    const ActingAs owner(kOwner);
    EXPECT_THAT(refusal("60010"), testing::MatchesRegex("1 .*to group 60010.*must be in it.*"));
    EXPECT_THAT(refusal("no such"), testing::MatchesRegex("2 .*there is no such group.*"));
  }
  fs::remove(daemon.folder() / "other.log");
  fs::permissions(daemon.folder(), fs::perms::all);
  const ActingAs stranger(kStranger);
  EXPECT_THAT(refusal("60003"), testing::MatchesRegex("1 .*belongs to user 60001.*"));
}

}  // namespace
}  // namespace gemmd::test
