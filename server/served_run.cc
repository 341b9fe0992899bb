#include "server/served_run.h"

#include "proto/convert.h"
#include "server/choice.h"
#include "server/gemm_list.h"

namespace gemmd::server {
namespace {

class ServedRun {
 public:
  ServedRun(Device& device, const GemmList& list, MissPolicy policy, const Watch& watch)
      : device_(device), list_(list), policy_(std::move(policy)), watch_(watch) {
    const std::vector<ListedGemm>& gemms = list.gemms();
    call_.mutable_run()->set_gemms(gemms.data(), gemms.size() * sizeof(ListedGemm));
  }

  // Returns what ran for each group.
  const std::vector<Choice>& complete() {
    choose();
    while (true) {
      const worker::Reply reply =
          device_.supervisor().with_worker([this](const auto& worker) { return attempt(worker); });
      if (!reply.has_refusal()) {
        return choices_;
      }
      Choice& refused = choices_.at(reply.refusal().kernel());
      refused.refuse(std::string(refused.config()), reply.refusal().reason());
    }
  }

 private:
  void choose() {
    choices_.clear();
    for (const GemmList::Group& group : list_.groups()) {
      choices_.emplace_back(device_, group.problem, group.constant_b, policy_, watch_);
    }
  }

  worker::Reply attempt(const std::shared_ptr<WorkerProcess>& worker) {
    static std::atomic<uint64_t> last_serial = 0;
    worker::Run& run = *call_.mutable_run();
    run.set_serial(++last_serial);
    run.clear_kernels();
    for (const Choice& choice : choices_) {
      worker::Kernel& kernel = *run.add_kernels();
      to_wire(choice.problem(), *kernel.mutable_problem());
      kernel.set_config(choice.config());
    }
    list_.open_buffers_in(worker);
    watch_({"running"});
    device_.queue().note_use();
    try {
      return worker->do_call(call_);
    } catch (const WorkerLost& loss) {
      if (worker->began_run(run.serial())) {
        recover(loss);
      }
      throw;
    }
  }

  // The cause may as well be the client's memory, so a kernel is barred only if it also fails on
  // the tuner's.
  void recover(const WorkerLost& loss) {
    const Watch regardless = [](const Progress& /*progress*/) {};
    try {
      for (const Choice& choice : choices_) {
        const CandidateResult check =
            device_.verify(choice.problem(), parse_config(choice.config()), regardless);
        if (bars(check.verdict)) {
          device_.cache().record_checks(device_.catalog(), choice.problem(), {check});
        }
      }
      if (list_.is_repeatable()) {
        return choose();
      }
    } catch (const Error& error) {
      fail(ErrorCode::kDeviceFault, "{} during the list, whose outputs are undefined; then {}",
           loss.what(), error.what());
    }
    fail(ErrorCode::kDeviceFault,
         "{} during a list that reads what it writes, so its outputs are undefined; restore them "
         "and send it again",
         loss.what());
  }

  Device& device_;
  const GemmList& list_;
  const MissPolicy policy_;
  const Watch& watch_;
  std::vector<Choice> choices_;
  worker::Call call_;
};

}  // namespace

void run_served(Device& device, Holdings& holdings, const v1::RunRequest& request,
                const Watch& watch, v1::RunResponse& response) {
  MissPolicy policy = read_miss_policy(device, request.on_miss(), request.tune_options());
  const GemmList list(request, device, holdings);
  if (list.gemms().empty()) {
    return;
  }
  ServedRun run(device, list, std::move(policy), watch);
  const std::vector<Choice>& choices = run.complete();
  std::vector<v1::Served> reports(choices.size());
  for (size_t group = 0; group < choices.size(); ++group) {
    const Choice& choice = choices[group];
    device.cache().count_use(device.catalog(), choice.problem(), choice.match(), 1,
                             list.groups()[group].count);
    reports[group].set_match(enum_to_wire<v1::Match>(choice.match()));
    reports[group].set_config(choice.config());
    reports[group].set_note(valid_utf8(choice.note()));
  }
  for (const ListedGemm& listed : list.gemms()) {
    *response.add_served() = reports[listed.kernel];
  }
}

}  // namespace gemmd::server
