#include "server/plan_call.h"

#include "proto/convert.h"
#include "server/choice.h"

namespace gemmd::server {

v1::GetPlanResponse get_plan(Device& device, const v1::GetPlanRequest& request,
                             const Watch& watch) {
  const Problem problem = checked(from_wire(request.problem()));
  Choice choice(device, problem, request.constant_b(),
                read_miss_policy(device, request.on_miss(), request.tune_options()), watch);
  if (request.refused_configs().empty()) {
    device.count_use(problem, choice.match(), 1, 0);
  }
  for (const std::string& config : request.refused_configs()) {
    choice.refuse(config, "the client refused it", watch);
  }
  worker::Call call;
  to_wire(problem, *call.mutable_build()->mutable_problem());
  while (true) {
    call.mutable_build()->set_config(choice.config());
    worker::Reply reply = device.supervisor().with_worker(
        [&](const std::shared_ptr<WorkerProcess>& worker) { return worker->do_call(call, watch); });
    if (reply.has_plan()) {
      v1::GetPlanResponse response;
      response.mutable_plan()->Swap(reply.mutable_plan());
      response.set_match(enum_to_wire<v1::Match>(choice.match()));
      return response;
    }
    choice.refuse(call.build().config(), reply.refusal().reason(), watch);
  }
}

}  // namespace gemmd::server
