#include "tests/tuner/support.h"

#include <algorithm>
#include <fstream>
#include <sstream>

namespace gemmd {

Problem problem_of(int64_t m, int64_t n, int64_t k, DType dtype) {
  return checked(
      Problem{.m = m, .n = n, .k = k, .a_dtype = dtype, .b_dtype = dtype, .out_dtype = dtype});
}

CandidateResult result_for(const std::vector<CandidateResult>& results, const Config& config) {
  return results.at(std::ranges::find(results, config, &CandidateResult::config) - results.begin());
}

std::string failure_of(ErrorCode code, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return {};
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void CacheTest::restart() {
  cache.reset();
  cache = std::make_unique<Cache>(file, std::vector<const Catalog*>{&catalog});
}

Result CacheTest::tuned(const Problem& problem, const Config& winner, double time_us) const {
  const std::string fingerprint = catalog.fingerprint(winner.family).value_or("");
  Tuning tuning{.winner = {winner, time_us, 0.5, fingerprint}, .vendor_time_us = 100};
  tuning.candidates = {{winner, Verdict::kTimed, time_us, "", fingerprint}};
  if (winner != vendor()) {
    tuning.candidates.push_back(
        {vendor(), Verdict::kTimed, 100, "", catalog.fingerprint("vendor").value_or("")});
  }
  return {problem, Match::kExact, tuning};
}

void CacheTest::store(const Problem& problem, const Config& winner, double time_us) {
  cache->store(catalog, tuned(problem, winner, time_us));
}

std::vector<int64_t> CacheTest::listed_m(const CacheFilter& filter, const CachePage& page) {
  std::vector<int64_t> sizes;
  cache->list(filter, page, [&](const CacheRow& row) { sizes.push_back(row.result.problem.m); });
  return sizes;
}

std::string CacheTest::exported(const CacheFilter& filter) {
  std::string text;
  cache->export_lines(filter, [&](std::string_view line) { text.append(line).append("\n"); });
  return text;
}

ImportCounts CacheTest::import(const std::vector<std::string>& texts) {
  CacheImport staged;
  int number = 0;
  for (const std::string& text : texts) {
    staged.start_file(std::to_string(++number) + ".jsonl");
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      staged.add_line(line);
    }
  }
  return cache->merge(staged);
}

std::string CacheTest::move_out() {
  std::string text = exported();
  cache.reset();
  std::filesystem::remove(file);
  restart();
  return text;
}

}  // namespace gemmd
