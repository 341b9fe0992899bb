// The module gemmd._native: libgemmd on plain addresses. _native.pyi names each function's
// arguments and states its contract.

#include "client/python/native/bridge.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "client/python/native/aten_filter.h"
#include "client/python/native/operands.h"
#include "client/python/native/pack.h"
#include "client/python/native/signature.h"
#include "client/python/native/xla.h"
#include "gemmd/client.h"
#include "kernels/core/json.h"
#include "kernels/core/token_ladder.h"
#include "kernels/devices.h"

namespace gemmd::python {
namespace {

Owned object_of_json(const Json& json) {
  return object_of(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

Problem problem_in(Value json) { return problem_from_json(Json::parse(json.text())); }

// Reads (layout, addresses, alpha, beta, constant_b).
Gemm gemm_in(Value call) {
  Gemm gemm = call[0].unboxed<Gemm>();
  const Value addresses = call[1];
  for (Py_ssize_t i = 0, count = addresses.size(); i < count; ++i) {
    gemm[kRoles.at(i)].data = addresses[i].address();
  }
  gemm.alpha = static_cast<float>(call[2].real());
  gemm.beta = static_cast<float>(call[3].real());
  gemm.constant_b = call[4].flag();
  return gemm;
}

CallOptions options_in(Value on_miss, Value stream) {
  return {.on_miss = parse<OnMiss>(on_miss.text()), .stream = stream.address()};
}

Owned py_connect(Value args) {
  const ClientOptions options{.address = std::string(args[0].text()),
                              .device = std::string(args[1].text()),
                              .daemon_program = std::string(args[2].text())};
  return box(without_gil([&] { return Client(options); }));
}

Owned py_device(Value args) {
  auto& client = args[0].unboxed<Client>();
  return object_of_json(json_of(without_gil([&] { return client.device(); })));
}

Owned py_refresh(Value args) {
  auto& client = args[0].unboxed<Client>();
  without_gil([&] { client.refresh(); });
  return none();
}

Owned py_report_launches(Value args) {
  auto& client = args[0].unboxed<Client>();
  without_gil([&] { client.report_launches(); });
  return none();
}

Owned py_tune(Value args) {
  auto& client = args[0].unboxed<Client>();
  const TuneRequest request{.problems = {problem_in(args[1])},
                            .options = {.only_family = std::string(args[2].text()),
                                        .exhaustive = args[3].flag(),
                                        .budget_s = args[4].real()}};
  Result result;
  {
    WithoutGil released;
    client.tune(request, [&](const TuneEvent& event) {
      released.check_signals();
      if (event.error) {
        throw Error(*event.error);
      }
      if (event.result) {
        result = *event.result;
      }
    });
  }
  Json json = json_of(result);
  json["cached"] = result.cached;
  return object_of_json(json);
}

Owned py_query(Value args) {
  auto& client = args[0].unboxed<Client>();
  const Problem problem = problem_in(args[1]);
  return object_of_json(json_of(without_gil([&] { return client.query(problem); })));
}

Owned py_problem(Value args) {
  const Problem problem = checked(gemm_in(args[0])).problem;
  return object_of_json(json_of(args[1].flag() ? at_rung(problem) : problem));
}

Owned py_plan(Value args) {
  auto& client = args[0].unboxed<Client>();
  const Gemm gemm = checked(gemm_in(args[1]));
  const CallOptions options = options_in(args[2], args[3]);
  const PlanOptions plan_options{.on_ladder = args[4].flag(),
                                 .keep = args.size() > 5 && args[5].flag()};
  LocalPlan plan = without_gil([&] { return client.plan(gemm, options, plan_options); });
  const uint64_t workspace_bytes = plan.workspace_bytes(gemm.problem);
  return tuple_of(box(std::move(plan)), object_of(workspace_bytes));
}

Owned py_launch(Value args) {
  const auto& plan = args[0].unboxed<LocalPlan>();
  const Gemm gemm = gemm_in(args[1]);
  const Workspace workspace{args[2].address(), static_cast<size_t>(args[3].integer())};
  Stream stream = args[4].address();
  without_gil([&] { plan.launch(gemm, workspace, stream); });
  return own(PyBool_FromLong(plan.is_outdated()));
}

Owned py_origin(Value args) {
  const PlanOrigin& origin = args[0].unboxed<LocalPlan>().origin();
  return tuple_of(own(PyBool_FromLong(origin.hit)), object_of(to_string(origin.source)),
                  own(PyFloat_FromDouble(origin.tuning_s)));
}

Owned py_synchronize(Value args) {
  const std::string_view device = args[0].text();
  Stream stream = args[1].address();
  without_gil([&] { open_launcher(device)->synchronize(stream); });
  return none();
}

Owned py_allocate_shared(Value args) {
  auto& client = args[0].unboxed<Client>();
  const auto size_bytes = static_cast<uint64_t>(args[1].integer());
  SharedBuffer buffer = without_gil([&] { return client.allocate_shared(size_bytes); });
  const Owned address = object_of(reinterpret_cast<uintptr_t>(buffer.data()));
  return tuple_of(box(std::move(buffer)), address);
}

Owned py_share_device_memory(Value args) {
  auto& client = args[0].unboxed<Client>();
  const void* address = args[1].address();
  return box(without_gil([&] { return client.share_device_memory(address); }));
}

Owned py_run(Value args) {
  auto& client = args[0].unboxed<Client>();
  std::vector<Gemm> gemms(args[1].size());
  for (size_t i = 0; i < gemms.size(); ++i) {
    gemms[i] = gemm_in(args[1][i]);
  }
  CallOptions options = options_in(args[2], args[3]);
  // With a token it waits for the tunings before it sends the list, so that Ctrl-C can end them.
  const std::stop_source unused;
  options.stop = unused.get_token();
  Json json = Json::array();
  for (const Served& served : without_gil([&] { return client.run(gemms, options); })) {
    json.push_back(Json::array({name_of(served.match), served.config, served.note}));
  }
  return object_of_json(json);
}

PyModuleDef* definition() {
  static PyMethodDef methods[] = {method<py_connect>("connect"),
                                  method<py_device>("device"),
                                  method<py_refresh>("refresh"),
                                  method<py_report_launches>("report_launches"),
                                  method<py_tune>("tune"),
                                  method<py_query>("query"),
                                  method<py_operands>("operands"),
                                  method<py_default_problem>("default_problem"),
                                  method<py_layout>("layout"),
                                  method<py_packed_bytes>("packed_bytes"),
                                  method<py_pack>("pack"),
                                  method<py_unpack>("unpack"),
                                  method<py_problem>("problem"),
                                  method<py_plan>("plan"),
                                  method<py_launch>("launch"),
                                  method<py_origin>("origin"),
                                  method<py_signature>("signature"),
                                  method<py_open_filters>("open_filters"),
                                  method<py_add_filter>("add_filter"),
                                  method<py_remember_refusal>("remember_refusal"),
                                  method<py_remember_launch>("remember_launch"),
                                  method<py_forget_refusals>("forget_refusals"),
                                  method<py_forget_launches>("forget_launches"),
                                  method<py_take_filter_count>("take_filter_count"),
                                  method<py_synchronize>("synchronize"),
                                  method<py_allocate_shared>("allocate_shared"),
                                  method<py_share_device_memory>("share_device_memory"),
                                  method<py_run>("run"),
                                  method<py_xla_handlers>("xla_handlers"),
                                  method<py_xla_keep>("xla_keep"),
                                  {}};
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "gemmd._native", nullptr, 0, methods, {}, {}, {}, {}};
  return &definition;
}

}  // namespace
}  // namespace gemmd::python

PyMODINIT_FUNC PyInit__native() { return PyModuleDef_Init(gemmd::python::definition()); }
