#include "tests/conformance/selection.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <queue>
#include <random>
#include <set>

#include "tests/conformance/layout.h"

namespace gemmd::conformance {
namespace {

constexpr size_t kMostOptionsPerCase = 200;

// A config that a case can run.
struct Option {
  const FeaturedCase* featured;
  Config config;
  Traits settings;
};

class SettingCoverage {
 public:
  // By family. Where there are very many, the shortlist and a random part of the rest.
  std::map<std::string, std::vector<Option>> options(Backend& backend, const FeaturedCase& c) {
    std::vector<Candidate> candidates = backend.candidates(laid_out(c.call).problem);
    std::shuffle(candidates.begin(), candidates.end(), std::mt19937_64(c.call.seed));
    std::stable_partition(candidates.begin(), candidates.end(),
                          [](const Candidate& candidate) { return candidate.shortlisted; });
    std::map<std::string, std::vector<Option>> families;
    for (Candidate& candidate : candidates) {
      std::vector<Option>& family = families[candidate.config.family];
      if (family.size() < kMostOptionsPerCase) {
        Traits settings = traits_of(candidate.config);
        family.push_back({&c, std::move(candidate.config), std::move(settings)});
      }
    }
    return families;
  }

  int gain(const Option& option) const {
    constexpr int kSettingPairWeight = 64;
    return kSettingPairWeight * among_settings_.gain(option.settings) +
           with_features_.gain(option.settings, option.featured->traits);
  }

  // Takes the option that adds most, again and again. Gains only ever fall, so one that is still as
  // large as it was recorded is the largest.
  void take_best(const std::vector<Option>& options, int count, std::vector<Trial>& trials) {
    std::priority_queue<std::pair<int, int>> gains_and_indices;
    for (int index = 0; index < std::ssize(options); ++index) {
      gains_and_indices.emplace(gain(options[index]), index);
    }
    while (count > 0 && !gains_and_indices.empty()) {
      const auto [recorded, index] = gains_and_indices.top();
      gains_and_indices.pop();
      if (const int now = gain(options[index]); now == recorded) {
        trials.push_back(take(options[index]));
        --count;
      } else if (now > 0) {
        gains_and_indices.emplace(now, index);
      }
    }
  }

  void print_share(const std::vector<Option>& options) const {
    std::map<std::string, std::array<int, 2>> counts;
    PairCoverage offered;
    PairCoverage reached = among_settings_;
    for (const Option& option : options) {
      counts[option.config.family][0] += offered.gain(option.settings);
      counts[option.config.family][1] += reached.gain(option.settings);
      offered.add(option.settings);
      reached.add(option.settings);
    }
    for (const auto& [family, count] : counts) {
      fmt::print("{}: {} of {} pairs of settings\n", family, count[0] - count[1], count[0]);
    }
  }

 private:
  Trial take(const Option& option) {
    among_settings_.add(option.settings);
    with_features_.add(option.settings, option.featured->traits);
    return {option.featured->call, option.config};
  }

  Traits traits_of(const Config& config) {
    Traits traits;
    const auto add = [&](const std::string& name, int64_t value) {
      traits.push_back(
          numbers_.try_emplace({config.family, name, value}, numbers_.size()).first->second);
    };
    for (const auto& [name, value] : config.settings) {
      add(name, value);
    }
    if (config.settings.empty()) {
      add("", 0);
    }
    return traits;
  }

  std::map<std::tuple<std::string, std::string, int64_t>, int> numbers_;
  PairCoverage among_settings_;
  PairCoverage with_features_;
};

}  // namespace

std::vector<Trial> best_of_each_family(Backend& backend, const std::vector<Case>& cases) {
  std::vector<Trial> trials;
  for (const Case& c : cases) {
    std::set<std::string> families;
    for (const Candidate& candidate : backend.candidates(laid_out(c).problem)) {
      if (families.insert(candidate.config.family).second) {
        trials.push_back({c, candidate.config});
      }
    }
  }
  return trials;
}

std::vector<Trial> each_candidate_in_turn(Backend& backend, const std::vector<Case>& cases) {
  std::vector<Trial> trials;
  for (size_t i = 0; i < cases.size(); ++i) {
    std::map<std::string, std::vector<Config>> families;
    for (const Candidate& candidate : backend.candidates(laid_out(cases[i]).problem)) {
      families[candidate.config.family].push_back(candidate.config);
    }
    for (const auto& [family, configs] : families) {
      trials.push_back({cases[i], configs[i % configs.size()], true, true});
    }
  }
  return trials;
}

std::vector<Trial> varied_over_each_family(Backend& backend,
                                           const std::vector<FeaturedCase>& cases) {
  SettingCoverage coverage;
  std::vector<Trial> trials;
  for (const FeaturedCase& c : cases) {
    for (const auto& [family, options] : coverage.options(backend, c)) {
      coverage.take_best(options, 1, trials);
    }
  }
  return trials;
}

std::vector<Trial> covering_settings(Backend& backend, const std::vector<FeaturedCase>& cases,
                                     int most_trials) {
  SettingCoverage coverage;
  std::array<std::vector<Option>, 2> ours_and_vendors;
  for (const FeaturedCase& c : cases) {
    for (auto& [family, options] : coverage.options(backend, c)) {
      auto& pool = ours_and_vendors[family == backend.catalog().vendor_family() ? 1 : 0];
      std::move(options.begin(), options.end(), std::back_inserter(pool));
    }
  }
  std::vector<Trial> trials;
  for (const std::vector<Option>& pool : ours_and_vendors) {
    coverage.take_best(pool, most_trials, trials);
    coverage.print_share(pool);
  }
  return trials;
}

}  // namespace gemmd::conformance
