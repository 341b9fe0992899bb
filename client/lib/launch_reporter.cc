#include "client/lib/launch_reporter.h"

#include <condition_variable>
#include <csignal>
#include <tuple>

namespace gemmd::client {
namespace {

constexpr std::chrono::seconds kReportInterval{2};
constexpr std::chrono::seconds kFlushPatience{5};

// Returns false if it was told to stop.
bool pause_for(std::chrono::seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

}  // namespace

LaunchReporter::~LaunchReporter() {
  if (thread_ && thread_fork_depth_ == fork_depth()) {
    thread_.reset();
    report_briefly();
  }
  std::ignore = thread_.release();  // A parent's thread cannot be joined.
}

void LaunchReporter::watch(std::shared_ptr<LaunchTally> tally) {
  const auto lock = lock_state();
  keep_running();
  tallies_.push_back(std::move(tally));
}

void LaunchReporter::keep_running() {
  if (thread_ && thread_fork_depth_ == fork_depth()) {
    return;
  }
  // In a child, the old thread and the counts so far are the parent's.
  std::ignore = thread_.release();
  for (const auto& tally : tallies_) {
    tally->count = 0;
  }
  thread_fork_depth_ = fork_depth();
  thread_ = std::make_unique<std::jthread>([this](const std::stop_token& stop) {
    sigset_t signals;  // They are for the program's own threads.
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    while (pause_for(kReportInterval, stop)) {
      report(stop);
    }
  });
}

void LaunchReporter::flush() {
  if (const auto lock = lock_state(); !thread_ || thread_fork_depth_ != fork_depth()) {
    return;
  }
  report_briefly();
}

void LaunchReporter::report_briefly() {
  std::stop_source patience;
  const std::jthread timer([&patience](const std::stop_token& done) {
    pause_for(kFlushPatience, done);
    patience.request_stop();
  });
  report(patience.get_token());
}

void LaunchReporter::report(const std::stop_token& stop) {
  std::vector<std::pair<std::shared_ptr<LaunchTally>, uint64_t>> taken;
  {
    const auto lock = lock_state();
    std::erase_if(tallies_, [](const auto& t) { return t.use_count() == 1 && t->count == 0; });
    for (const auto& tally : tallies_) {
      if (const uint64_t count = tally->count.exchange(0); count > 0) {
        taken.emplace_back(tally, count);
      }
    }
  }
  if (taken.empty()) {
    return;
  }
  try {
    auto request = link_.request<v1::ReportLaunchesRequest>();
    for (const auto& [tally, count] : taken) {
      v1::LaunchCount& wire = *request.add_launches();
      to_wire(tally->problem, *wire.mutable_problem());
      wire.set_match(enum_to_wire<v1::Match>(tally->match));
      wire.set_count(count);
    }
    link_.channel().call<v1::Empty>("ReportLaunches", request, {Persistence::kOnce, {}, stop});
  } catch (const Error& error) {
    // A cancelled report has been sent, and must not be counted twice.
    for (const auto& [tally, count] : taken) {
      tally->count += error.code() == ErrorCode::kCancelled ? 0 : count;
    }
  }
}

}  // namespace gemmd::client
