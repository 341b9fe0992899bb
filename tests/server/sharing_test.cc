// A list's tuning, shared among identical devices.

#include <map>

#include "tests/server/fixture.h"

namespace gemmd::test {
namespace {

class Sharing : public UnstartedDaemonTest {
 protected:
  // Launches are slow, so that no device is through the list before the others have begun.
  void start_beside(const std::string& second, const std::string& third) {
    daemon.start({"--device", second, "--device", third}, "gemmd_faulty");
    daemon.set_fault("slow");
    for (int64_t m = 1; m <= 4; ++m) {
      list.problems.push_back(problem_of(m, 8, 8));
    }
    list.options.only_family = device_status().vendor_family;
    list.options.budget_s = 0.3;
  }

  void expect_all_tuned(Client& by) {
    std::vector<size_t> answered;
    by.tune(list, [&](const TuneEvent& event) {
      EXPECT_FALSE(event.error) << event.error->what();
      if (event.result) {
        EXPECT_EQ(event.result->problem, checked(list.problems.at(event.index)));
        answered.push_back(event.index);
      }
    });
    EXPECT_THAT(answered, ::testing::UnorderedElementsAre(0, 1, 2, 3));
  }

  std::map<std::string, uint64_t> tunings() {
    std::map<std::string, uint64_t> counts;
    for (const DeviceStatus& device : client.status().devices) {
      counts[device.info.uuid] = device.tunings;
    }
    return counts;
  }

  TuneRequest list;
};

TEST_F(Sharing, IdenticalDevicesEachTuneAPartAndAnotherModelNone) {
  start_beside("twin", "other");
  expect_all_tuned(client);
  auto counts = tunings();
  EXPECT_GT(counts["cpu"], 0);
  EXPECT_GT(counts["twin"], 0);
  EXPECT_EQ(counts["cpu"] + counts["twin"], 4);
  EXPECT_EQ(counts["other"], 0);
}

TEST_F(Sharing, AClientThatNamesADeviceGetsOnlyThatOne) {
  start_beside("twin", "triplet");
  Client choosy({.address = daemon.address(), .device = "twin"});
  expect_all_tuned(choosy);
  EXPECT_EQ(tunings()["twin"], 4);
}

TEST_F(Sharing, ABrokenTwinCostsNoProblem) {
  start_beside("broken", "other");
  expect_all_tuned(client);
  EXPECT_EQ(tunings()["cpu"], 4);
  EXPECT_GT(client.status().devices.at(1).worker_starts, 0);
}

TEST_F(Sharing, GivingUpStopsEveryDevice) {
  start_beside("twin", "triplet");
  list.options = {};
  const auto queued = [&] {
    uint64_t jobs = 0;
    for (const DeviceStatus& device : client.status().devices) {
      jobs += device.queued;
    }
    return jobs;
  };
  EXPECT_TRUE(fails(ErrorCode::kCancelled, "enough", [&] {
    client.tune(list, [&](const TuneEvent& /*event*/) {
      if (queued() == 3) {
        throw Error(ErrorCode::kCancelled, "enough");
      }
    });
  }));
  EXPECT_TRUE(eventually([&] { return queued() == 0; }));
  EXPECT_THAT(tunings(), ::testing::Each(::testing::Pair(::testing::_, 0)));
}

}  // namespace
}  // namespace gemmd::test
