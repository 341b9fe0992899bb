#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "tests/server/test_daemon.h"

namespace gemmd::test {

using ::testing::HasSubstr;

// A, B and the output have the one type, except that FP8 gives bf16.
Problem problem_of(int64_t m, int64_t n, int64_t k, DType dtype = DType::kF32,
                   Layout layout = Layout::kTN);

// The distinct values that an array holds. NaN counts as -1.
using Values = std::set<double>;

// Elements in shared memory.
class Array {
 public:
  Array(Client& client, DType dtype, int64_t count, double value);

  std::byte* data() const { return buffer_.data(); }
  void set(int64_t index, double value) const;
  void fill(double value) const;
  Values values() const;
  std::string bytes() const;

 private:
  SharedBuffer buffer_;
  DType dtype_;
  int64_t count_;
};

// A call whose A and B are ones, and whose output starts as `c`.
struct Ones {
  Ones(Client& client, const Problem& problem, double c = 0);

  Array a;
  Array b;
  Array out;
  Gemm gemm;
};

// The same with a beta of 1, so that a run that is lost or repeated shows.
Ones accumulating_ones(Client& client, const Problem& problem);

// Succeeds if the call throws an Error with that code, whose message has those words.
::testing::AssertionResult fails(ErrorCode code, const std::string& words,
                                 const std::function<void()>& call);

// A daemon that the test starts, and a client of it.
class UnstartedDaemonTest : public ::testing::Test {
 protected:
  void TearDown() override;

  DeviceStatus device_status() { return client.status().devices.at(0); }
  std::vector<CacheRow> rows(const CacheFilter& filter = {});
  std::string export_text();
  ImportCounts import_text(const std::string& text);

  TestDaemon daemon;
  Client client{daemon.options()};
};

class DaemonTest : public UnstartedDaemonTest {
 protected:
  void SetUp() override { daemon.start(); }
};

class FaultyDaemonTest : public UnstartedDaemonTest {
 protected:
  void start(const std::vector<std::string>& flags = {}) { daemon.start(flags, "gemmd_faulty"); }
  void await_tuning();
  void kill_worker();

  // Repeats it, and succeeds if neither the daemon nor its worker then holds more descriptors,
  // threads, shared mappings or children than it did after the first few times.
  ::testing::AssertionResult leaks_nothing(const std::function<void()>& mishap);

  const Problem problem = problem_of(32, 32, 32);
};

}  // namespace gemmd::test
