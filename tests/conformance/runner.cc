#include "tests/conformance/runner.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <iostream>
#include <mutex>
#include <set>
#include <thread>

#include "gemmd/error.h"
#include "kernels/cpu/machine.h"

namespace gemmd::conformance {
namespace {

constexpr unsigned kHangSeconds = 20;
constexpr unsigned kHangSecondsUnderAChecker = 120;
constexpr int kDeviceFaultStatus = 3;

std::string line_of(const Trial& trial) {
  return fmt::format("{} | {}", to_string(trial.call), to_string(trial.config));
}

// What can be done for a trial away from the device.
struct Prepared {
  const Trial* trial;
  Plan plan = {};
  std::vector<Sample> samples = {};  // The case itself, and then its other token counts.
  std::exception_ptr error = nullptr;
};

Prepared prepare(Backend& backend, const Trial& trial) {
  Prepared prepared{&trial};
  try {
    prepared.samples.emplace_back(trial.call);
    prepared.plan = backend.build(prepared.samples.front().problem(), trial.config);
    for (const int64_t tokens : trial.call.other_tokens) {
      Case other = trial.call;
      other.problem = with_tokens(other.problem, tokens);
      prepared.samples.emplace_back(other);
    }
  } catch (...) {
    prepared.error = std::current_exception();
  }
  return prepared;
}

// Hands over each trial once, in the order in which they become ready.
class Preparers {
 public:
  Preparers(Backend& backend, const std::vector<Trial>& trials) {
    for (size_t i = 0; i < thread_count_; ++i) {
      threads_.emplace_back([this, &backend, &trials] { work(backend, trials); });
    }
  }

  Prepared take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !ready_.empty(); });
    Prepared prepared = std::move(ready_.front());
    ready_.pop_front();
    changed_.notify_all();
    return prepared;
  }

 private:
  void work(Backend& backend, const std::vector<Trial>& trials) {
    std::unique_lock lock(mutex_);
    while (next_ < trials.size()) {
      const Trial& trial = trials[next_++];
      lock.unlock();
      Prepared prepared = prepare(backend, trial);
      lock.lock();
      changed_.wait(lock, [&] { return ready_.size() < thread_count_; });
      ready_.push_back(std::move(prepared));
      changed_.notify_all();
    }
  }

  const size_t thread_count_ = cpu::usable_cpus();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Prepared> ready_;
  size_t next_ = 0;
  std::vector<std::jthread> threads_;
};

class TrialRunner {
 public:
  explicit TrialRunner(Backend& backend) : backend_(backend) {
    if (log_path_ != nullptr) {
      log_file_.open(log_path_, std::ios::app);
    }
  }

  Report run(std::vector<Trial> trials) {
    report_.narrowed = narrow(trials);
    Preparers preparers(backend_, trials);
    for (size_t done = 0; done < trials.size(); ++done) {
      run_one(preparers.take());
    }
    return report_;
  }

 private:
  bool narrow(std::vector<Trial>& trials) const {
    std::set<std::string> logged;
    if (log_path_ != nullptr && std::getenv("GEMMD_CONFORMANCE_RESUME") != nullptr) {
      std::ifstream file(log_path_);
      for (std::string line; std::getline(file, line);) {
        logged.insert(line);
      }
    }
    const char* only = std::getenv("GEMMD_CONFORMANCE_ONLY");
    const testing::Matcher<const std::string&> wanted = testing::ContainsRegex(only ? only : "^");
    return std::erase_if(trials, [&](const Trial& trial) {
             const std::string line = line_of(trial);
             return logged.contains("run " + line) || !wanted.Matches(line);
           }) > 0;
  }

  void log(const std::string& line) {
    (log_file_.is_open() ? log_file_ : std::cout) << line << std::endl;
  }

  void note_failure(const Trial& trial, const std::string& line, const std::string& fault) {
    const std::string text = fmt::format("FAIL {} | {}", line, fault);
    log(text);
    if (log_file_.is_open()) {
      std::cout << text << std::endl;
    }
    ++report_.families[trial.config.family].failed;
  }

  void note_refusal(const Trial& trial, bool own, const std::string& line, const std::string& why) {
    Tally& tally = report_.families[trial.config.family];
    const bool lacks_registers = why.starts_with("it spills") || why.find("serialise") != why.npos;
    if (own && trial.must_accept && !(trial.may_spill && lacks_registers)) {
      note_failure(trial, line, "refused: " + why);
    } else {
      log("    refused: " + why);
      ++(own ? tally.refused : tally.refused_at_other_tokens);
    }
  }

  void run_one(const Prepared& prepared) {
    const Trial& trial = *prepared.trial;
    std::string line = line_of(trial);
    log("run " + line);
    if (backend_.catalog().device().kind != DeviceKind::kCpu) {
      // An emulator is as slow as a checker.
      const bool is_checked =
          !trial.call.guarded || backend_.catalog().device().model.starts_with("Emulated");
      alarm(is_checked ? kHangSecondsUnderAChecker : kHangSeconds);
    }
    try {
      if (prepared.error) {
        std::rethrow_exception(prepared.error);
      }
      const auto executable = backend_.launcher().load(prepared.plan);
      if (executable->workspace_bytes(prepared.plan.problem) != prepared.plan.workspace_bytes) {
        note_failure(trial, line, "the plan and its executable state different workspaces");
      }
      bool going = run_call(trial, true, line, *executable, prepared.samples.front());
      for (size_t i = 1; going && i < prepared.samples.size(); ++i) {
        line = fmt::format("{} | at {} tokens", line_of(trial), trial.call.other_tokens[i - 1]);
        log("run " + line);
        going = run_call(trial, false, line, *executable, prepared.samples[i]);
      }
    } catch (const Error& error) {
      if (prepared.error && error.code() == ErrorCode::kUnsupported) {
        note_refusal(trial, true, line, error.what());
      } else {
        note_failure(trial, line, error.what());
      }
      if (error.code() == ErrorCode::kDeviceFault) {
        std::_Exit(kDeviceFaultStatus);
      }
    } catch (const std::exception& error) {
      note_failure(trial, line, error.what());
    }
    alarm(0);
  }

  // Returns false after a failure, which other token counts would only repeat.
  bool run_call(const Trial& trial, bool own, const std::string& line, const Executable& executable,
                const Sample& sample) {
    DeviceSample on_device(backend_, sample);
    if (const auto why = executable.refusal(on_device.call())) {
      note_refusal(trial, own, line, *why);
    } else if (const auto fault = launch_and_check(backend_, executable, sample, on_device)) {
      note_failure(trial, line, *fault);
      return false;
    } else {
      Tally& tally = report_.families[trial.config.family];
      ++(own ? tally.passed : tally.passed_at_other_tokens);
    }
    return true;
  }

  Backend& backend_;
  const char* log_path_ = std::getenv("GEMMD_CONFORMANCE_LOG");
  std::ofstream log_file_;
  Report report_;
};

}  // namespace

Report run_trials(Backend& backend, std::vector<Trial> trials) {
  return TrialRunner(backend).run(std::move(trials));
}

}  // namespace gemmd::conformance
