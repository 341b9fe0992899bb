// Where things lie: in the matrix cores' registers, in LDS's banks, and among the XCDs.

#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "kernels/hip/device/mfma_arguments.h"
#include "tests/kernels/hip/stand_in/mfma_layout.h"
#include "tests/outside_data.h"

namespace gemmd::emulated {
namespace {

TEST(HipLayout, TheEmulatorsMfmaIsThatOfAmdsCalculator) {
  const std::optional<std::string> path = outside_data("amd/mfma_layouts.json");
  if (!path) {
    GTEST_SKIP() << "GEMMD_TEST_DATA has no amd/mfma_layouts.json";
  }
  std::ifstream file(*path);
  const nlohmann::json all = nlohmann::json::parse(file);
  ASSERT_FALSE(all.empty());
  for (const auto& [name, printed] : all.items()) {
    Instruction mfma = {};
    ASSERT_EQ(std::sscanf(name.c_str(), "v_mfma_f32_%dx%*dx%d", &mfma.side, &mfma.depth), 2);
    nlohmann::json modelled;
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int index = 0; index < inputs_per_lane(mfma); ++index) {
        const auto [line, k] = input_at(mfma, lane, index);
        modelled["A"][lane][index] = {line, k};
        modelled["B"][lane][index] = {k, line};
      }
      for (int index = 0; index < sums_per_lane(mfma); ++index) {
        modelled["D"][lane][index] = sum_at(mfma, lane, index);
      }
    }
    EXPECT_TRUE(modelled == printed) << name;
  }
}

// Takes the runs of four lanes that a 16-byte read serves together, in the lower half of a wave.
void expect_no_conflict(int banks, const std::vector<std::vector<int>>& phases) {
  const int slots = banks / 4;
  for (const int side : {16, 32}) {
    for (int line = 0; line < 64; line += side) {
      for (int chunk = 0; chunk < device::kLineChunks; chunk += 32 / side) {
        for (const std::vector<int>& runs : phases) {
          std::set<int> used;
          for (size_t i = 0; i < 4 * runs.size(); ++i) {
            const int lane = runs[i / 4] + static_cast<int>(i % 4);
            used.insert(device::chunk_place(line + lane % side, chunk + lane / side) % slots);
          }
          EXPECT_EQ(used.size(), slots) << "side " << side << ", from lane " << runs.front();
        }
      }
    }
  }
}

TEST(HipLayout, ReadsOfLdsHaveNoBankConflicts) {
  expect_no_conflict(32, {{0, 20}, {4, 16}, {8, 28}, {12, 24}});
  expect_no_conflict(64, {{0, 12, 20, 24}, {4, 8, 16, 28}});
}

// Eight neighbouring lanes write one line.
TEST(HipLayout, WritesOfLdsHaveNoBankConflicts) {
  for (int line = 0; line < 256; ++line) {
    std::set<int> places;
    for (int chunk = 0; chunk < 8; ++chunk) {
      places.insert(device::chunk_place(line, chunk) - 8 * line);
    }
    EXPECT_EQ(places, (std::set{0, 1, 2, 3, 4, 5, 6, 7}));
  }
}

TEST(HipLayout, EachXcdTakesOneRunOfTheTiles) {
  for (const unsigned xcds : {1, 6, 8}) {
    for (unsigned blocks = 1; blocks < 50; ++blocks) {
      unsigned expected = 0;
      for (unsigned xcd = 0; xcd < xcds; ++xcd) {
        for (unsigned block = xcd; block < blocks; block += xcds) {
          EXPECT_EQ(device::place_on_xcd(block, blocks, xcds), expected++);
        }
      }
    }
  }
}

}  // namespace
}  // namespace gemmd::emulated
