// The commands that take a set of problems: shapes, tune and bench.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>

#include "client/gemmctl/commands.h"
#include "client/gemmctl/csv_output.h"
#include "client/gemmctl/figures.h"
#include "client/gemmctl/json_output.h"
#include "client/gemmctl/progress.h"
#include "client/gemmctl/report.h"
#include "client/gemmctl/selection.h"
#include "client/gemmctl/table.h"
#include "kernels/core/fail.h"
#include "kernels/core/stated_limits.h"

namespace gemmd {
namespace {

using SetCall = void (Client::*)(const TuneRequest&, const Client::OnTuneEvent&);

// Far below the size of the largest message.
constexpr size_t kMostProblemsPerCall = 4096;

// The daemon answers for each problem of a call even once the budget is spent. That takes time too,
// so under a budget the calls are short, and none starts past this much of an overrun.
constexpr size_t kMostProblemsPerBudgetedCall = 512;
constexpr double kBudgetOverrunShare = 0.05;

volatile std::sig_atomic_t stop_signal = 0;

// The first signal ends the run in good order, and a second ends it at once.
void catch_stop_signals() {
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      action.sa_handler = [](int caught) { stop_signal = caught; };
      action.sa_flags = SA_RESETHAND | SA_RESTART;
      sigaction(number, &action, nullptr);
    }
  }
}

std::string names_text(const std::vector<std::string>& names) {
  const size_t shown = std::min<size_t>(names.size(), 4);
  return fmt::format("{}{}", fmt::join(names.begin(), names.begin() + shown, ", "),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

// One pass of tune or bench over a set.
class SetRun {
 public:
  SetRun(Request request, SetCall call)
      : client_(request.client), call_(call), whole_(request.tuning) {
    request.reading.fuses = request.reading.fuses.value_or(true);  // As gemmd.torch does.
    std::vector<SetEntry> entries = chosen_set(request, client_).entries;
    if (entries.size() > kMaxTuneProblems) {
      reject("the set has {} problems, but one run takes at most {}; divide it with --shard",
             entries.size(), kMaxTuneProblems);
    }
    outcomes_.reserve(entries.size());
    for (SetEntry& entry : entries) {
      whole_.problems.push_back(entry.problem);
      outcomes_.push_back({std::move(entry)});
    }
    device_ = client_.device();
    start_ = std::chrono::steady_clock::now();
  }

  // What the budget, an interruption or a lost daemon leaves unreached is dropped from the
  // outcomes.
  void run() {
    catch_stop_signals();
    Progress progress(std::cerr, terminal_columns(), whole_);
    try {
      size_t reached = 0;
      while (reached < outcomes_.size() && (reached == 0 || !has_overrun())) {
        reached = run_part(reached, progress);
      }
      outcomes_.resize(reached);
    } catch (const Error& error) {
      std::erase_if(outcomes_, [](const Outcome& one) { return !one.result && one.error.empty(); });
      if (outcomes_.empty() && stop_signal == 0) {
        throw;
      }
      stopped_by_ = error.what();
    }
  }

  void print(bool json) const {
    if (!json) {
      print_report(std::cout, outcomes_, device_);
      return;
    }
    JsonArray array(std::cout);
    for (const Outcome& outcome : outcomes_) {
      array.add(json_text(outcome, device_));
    }
    array.finish();
  }

  // `verb` is what was done to a problem that took work.
  std::string tally(std::string_view verb) const {
    size_t fresh = 0;
    size_t cached = 0;
    size_t untuned = 0;
    size_t failed = 0;
    for (const Outcome& outcome : outcomes_) {
      if (!outcome.result) {
        ++failed;
      } else if (outcome.result->match != Match::kExact) {
        ++untuned;
      } else {
        ++(outcome.result->cached ? cached : fresh);
      }
    }
    std::string text = fmt::format(
        "{} on {} ({}) in {}: {} {}", counted(whole_.problems.size(), "problem"),
        to_string(device_), printable(device_.model), duration_text(elapsed_s()), fresh, verb);
    for (const auto& [count, state] :
         {std::pair{cached, "cached"},
          {untuned, "untuned"},
          {failed, "failed"},
          {whole_.problems.size() - outcomes_.size(), "not reached"}}) {
      text += count > 0 ? fmt::format(", {} {}", count, state) : "";
    }
    return text + ".\n";
  }

  // Says on standard error what went wrong, once for each reason.
  ExitStatus conclude() const {
    std::map<std::string, std::vector<Problem>> reasons;
    bool failed = !stopped_by_.empty();
    for (const Outcome& outcome : outcomes_) {
      failed = failed || !outcome.result;
      reasons[outcome.result ? outcome.result->note : outcome.error].push_back(
          outcome.entry.problem);
    }
    reasons.erase("");
    for (const auto& [reason, problems] : reasons) {
      remark(fmt::format(
          "{}{}: {}", to_string(problems.front()),
          problems.size() > 1 ? fmt::format(" and {} more", problems.size() - 1) : "", reason));
    }
    if (!stopped_by_.empty()) {
      remark(stopped_by_ + "; what was tuned is kept, and only --force tunes it again");
    } else if (const size_t left = whole_.problems.size() - outcomes_.size(); left > 0) {
      remark(fmt::format("the budget ran out with {} not reached, and so not listed",
                         counted(left, "problem")));
    }
    if (stop_signal != 0) {  // So that a shell's loop stops too.
      std::cout.flush();
      std::raise(stop_signal);
    }
    return failed ? ExitStatus::kFailed : ExitStatus::kDone;
  }

 private:
  double elapsed_s() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  bool has_overrun() const {
    return whole_.total_budget_s > 0 &&
           elapsed_s() > whole_.total_budget_s * (1 + kBudgetOverrunShare);
  }

  // Returns where the next part starts.
  size_t run_part(size_t first, Progress& progress) {
    const size_t most =
        whole_.total_budget_s > 0 ? kMostProblemsPerBudgetedCall : kMostProblemsPerCall;
    const size_t end = std::min(first + most, outcomes_.size());
    TuneRequest part{{whole_.problems.begin() + first, whole_.problems.begin() + end},
                     whole_.options,
                     whole_.force};
    if (whole_.total_budget_s > 0) {  // A budget of 0 would be none.
      part.total_budget_s = std::max(whole_.total_budget_s - elapsed_s(), 1e-9);
    }
    (client_.*call_)(part, [&](TuneEvent event) {
      event.index += first;
      // Its times are new, unless a note says why not.
      if (event.result && call_ == &Client::bench && event.result->note.empty()) {
        event.result->cached = false;
      }
      Outcome& outcome = outcomes_.at(event.index);
      outcome.result = event.result;
      outcome.error = event.error ? event.error->what() : "";
      progress.show(event, elapsed_s());
      if (stop_signal != 0) {
        fail(ErrorCode::kCancelled, "interrupted");
      }
    });
    return end;
  }

  Client client_;
  SetCall call_;
  TuneRequest whole_;
  std::vector<Outcome> outcomes_;
  DeviceInfo device_;
  std::chrono::steady_clock::time_point start_;
  std::string stopped_by_;
};

ExitStatus run_set(const Request& request, SetCall call, std::string_view verb) {
  SetRun run(request, call);
  run.run();
  run.print(request.json);
  if (!request.json) {
    std::cout << run.tally(verb);
  }
  return run.conclude();
}

}  // namespace

ExitStatus shapes_command(const Request& request) {
  Client client(request.client);
  const auto [entries, without_kernels, notes] = chosen_set(request, client);
  if (request.json) {
    JsonArray array(std::cout);
    for (const SetEntry& entry : entries) {
      array.add(json_text(entry));
    }
    for (const SetEntry& entry : without_kernels) {
      array.add(json_text(entry));
    }
    array.finish();
  } else if (request.csv) {
    std::cout << set_csv_header();
    for (const SetEntry& entry : entries) {
      std::cout << csv_line(entry);
    }
    std::ranges::for_each(notes, remark);
  } else {
    Table table(std::cout, {{"problem"}, {"calls", Table::Align::kRight}, {"layers"}});
    for (const SetEntry& entry : entries) {
      table.add({to_string(entry.problem), std::to_string(entry.calls), names_text(entry.names)});
    }
    for (const SetEntry& entry : without_kernels) {
      const Problem& p = entry.problem;
      table.add({fmt::format("{}x{}x{} {} {} (no kernel)", p.m, p.n, p.k, name_of(p.layout),
                             entry.weight_format),
                 std::to_string(entry.calls), names_text(entry.names)});
    }
    table.finish();
    std::cout << counted(entries.size(), "problem");
    if (!without_kernels.empty()) {
      std::cout << ", and " << without_kernels.size() << " with no kernel";
    }
    std::cout << ".\n";
    for (const std::string& note : notes) {
      std::cout << printable(note) << '\n';
    }
  }
  return ExitStatus::kDone;
}

ExitStatus tune_command(const Request& request) { return run_set(request, &Client::tune, "tuned"); }

ExitStatus bench_command(const Request& request) {
  return run_set(request, &Client::bench, "timed");
}

}  // namespace gemmd
