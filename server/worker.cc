// The worker process: the only one that uses the device.

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include <csignal>

#include "proto/convert.h"
#include "proto/unix_socket.h"
#include "server/program.h"
#include "server/runner.h"
#include "tuner/tuner.h"

namespace gemmd::server {
namespace {

// The most time that clients' calls get at each pause in a job, so that neither starves the other.
constexpr std::chrono::milliseconds kServingSlice{200};
// A client that is being served sends its next call about this soon.
constexpr std::chrono::milliseconds kNextCallWait{2};

// Does the work, and turns its failure into a reply, unless the device can no longer be used.
template <class Work>
void reply_on(int socket, const Work& work) {
  worker::Reply reply;
  try {
    work(reply);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kDeviceFault) {
      throw;
    }
    to_wire(error, *reply.mutable_error());
  } catch (const std::bad_alloc&) {
    to_wire(Error(ErrorCode::kResourceExhausted, "the worker is out of memory"),
            *reply.mutable_error());
  }
  send_message(socket, reply);
}

// Destructors may hang or crash once the device has faulted, so none is run.
[[noreturn]] void die(Activity& activity, const char* reason) {
  write_text(activity.last_words, reason);
  _exit(EXIT_FAILURE);
}

class Worker {
 public:
  Worker(Backend& backend, const Heartbeat& heartbeat)
      : backend_(backend), heartbeat_(heartbeat), runner_(backend, heartbeat), tuner_(backend) {}

  [[noreturn]] void serve() {
    std::array<pollfd, 2> sockets = {{{kCallSocket, POLLIN, 0}, {kJobSocket, POLLIN, 0}}};
    try {
      while (true) {
        heartbeat_.allow(0);
        if (poll(sockets.data(), sockets.size(), -1) <= 0) {
          continue;
        }
        if (sockets[0].revents != 0) {
          answer_call();
        }
        if (sockets[1].revents != 0) {
          answer_job();
        }
      }
    } catch (const std::exception& error) {
      die(heartbeat_.activity(), error.what());
    }
  }

 private:
  void answer_call() {
    google::protobuf::Arena arena;
    auto& call = *google::protobuf::Arena::CreateMessage<worker::Call>(&arena);
    Descriptor passed;
    if (!receive_message(kCallSocket, call, &passed)) {
      _exit(EXIT_SUCCESS);
    }
    try {
      reply_on(kCallSocket, [&](worker::Reply& reply) { runner_.answer(call, passed, reply); });
    } catch (const std::exception& error) {
      die(heartbeat_.activity(), error.what());  // The tuner must not take it for a candidate's.
    }
  }

  void answer_job() {
    worker::Job job;
    if (!receive_message(kJobSocket, job)) {
      _exit(EXIT_SUCCESS);
    }
    reply_on(kJobSocket, [&](worker::Reply& reply) { do_job(job, reply); });
    write_text(heartbeat_.activity().suspect, "");
  }

  void do_job(const worker::Job& job, worker::Reply& reply) {
    const Problem problem = from_wire(job.problem());
    const TuneHooks hooks = hooks_for(problem);
    hooks.running(nullptr);
    hooks.progress({});
    if (job.has_tune()) {
      to_wire(tune(problem, job.tune(), hooks), *reply.mutable_result());
    } else if (job.has_retime()) {
      to_wire(tuner_.retime(problem, configs_of(job.retime().configs()), hooks),
              *reply.mutable_result());
    } else {
      to_wire(tuner_.verify(problem, parse_config(job.verify()), hooks), *reply.mutable_check());
    }
  }

  Result tune(const Problem& problem, const worker::Tune& request, const TuneHooks& hooks) {
    if (request.only_if_idle() && backend_.is_contended()) {
      fail(ErrorCode::kUnavailable, "other work is running on the device");
    }
    const TuneOptions options = from_wire(request.options());
    TuneHints hints = {.neighbours = configs_of(request.neighbours())};
    for (const v1::CandidateResult& barred : request.barred()) {
      hints.barred.push_back(from_wire(barred));
    }
    std::vector<Problem> upcoming = {problem};
    for (const v1::Problem& next : request.upcoming()) {
      upcoming.push_back(from_wire(next));
    }
    if (upcoming.size() > 1) {
      tuner_.precompile(upcoming, options);
    }
    return tuner_.tune(problem, options, hints, hooks);
  }

  TuneHooks hooks_for(const Problem& problem) {
    Activity& activity = heartbeat_.activity();
    const double allowance_s = heartbeat_.allowance_s(problem);
    const auto running = [&activity, this, allowance_s](const Config* config) {
      write_text(activity.suspect, config == nullptr ? "" : to_string(*config));
      heartbeat_.allow(allowance_s + (config == nullptr ? kCompileAllowanceS : 0));
    };
    const auto progress = [&activity](const TuneProgress& now) {
      activity.phase = static_cast<int>(now.phase);
      activity.steps_total = now.total;
      activity.steps_done = now.done;
    };
    const auto serve_calls = [this, running] {
      running(nullptr);
      const Clock::time_point end = Clock::now() + kServingSlice;
      for (std::chrono::milliseconds wait{}; Clock::now() < end && is_readable(kCallSocket, wait);
           wait = kNextCallWait) {
        answer_call();
      }
      running(nullptr);
    };
    return {.running = running,
            .progress = progress,
            .cancelled = [&activity] { return activity.job_cancelled.load(); },
            .between_rounds = serve_calls};
  }

  static std::vector<Config> configs_of(
      const google::protobuf::RepeatedPtrField<std::string>& all) {
    std::vector<Config> configs(all.size());
    std::ranges::transform(all, configs.begin(), parse_config);
    return configs;
  }

  Backend& backend_;
  const Heartbeat& heartbeat_;
  Runner runner_;
  Tuner tuner_;
};

// A worker that outlived its daemon would write to the memory of clients that have been told that
// their lists have ended. The system sends this signal as it closes the daemon's sockets, whatever
// the worker is doing.
void die_with_daemon() {
  if (fcntl(kLifeline, F_SETOWN, getpid()) != 0 || fcntl(kLifeline, F_SETSIG, SIGKILL) != 0 ||
      fcntl(kLifeline, F_SETFL, O_ASYNC) != 0) {
    fail(ErrorCode::kInternal, "cannot tie the worker to its daemon: {}", errno_text());
  }
  if (is_readable(kLifeline, {})) {
    _exit(EXIT_SUCCESS);
  }
}

}  // namespace

void run_worker(const std::string& device, const std::filesystem::path& code_cache,
                double hang_timeout_s, OpenBackend open) {
  prctl(PR_SET_NAME, "gemmd-worker");
  // A service manager signals every process, but only the daemon knows when a list has ended.
  std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const Mapping page(kActivityFile, sizeof(Activity));
  auto& activity = *reinterpret_cast<Activity*>(page.data());
  try {
    die_with_daemon();
    const std::unique_ptr<Backend> backend = open(device, code_cache);
    const Heartbeat heartbeat(activity, backend->catalog().device().kind, hang_timeout_s);
    Worker(*backend, heartbeat).serve();
  } catch (const std::exception& error) {
    die(activity, error.what());
  }
}

}  // namespace gemmd::server
