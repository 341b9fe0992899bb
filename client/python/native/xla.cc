#include "client/python/native/xla.h"

#include <xla/ffi/api/ffi.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "client/lib/process_state.h"
#include "gemmd/local_plan.h"
#include "kernels/core/digest.h"
#include "kernels/core/fail.h"

namespace gemmd::python {
namespace {

namespace ffi = xla::ffi;

struct Product {
  Gemm layout;
  std::vector<std::pair<Role, size_t>> places;  // Among the call's operands and then its results.
  std::map<int64_t, LocalPlan> plans;           // By the device's ordinal.
};

// What a compiled call runs. Its plans never change, so a command buffer may replay its launches.
using CompiledCall = std::vector<Product>;

// XLA does not say when an executable goes, so they stay. Guarded by lock_state().
std::map<std::string, CompiledCall, std::less<>>& compiled_calls() {
  static auto* const calls = new std::map<std::string, CompiledCall, std::less<>>;
  return *calls;
}

const CompiledCall& compiled_call(std::string_view key, int32_t ordinal) {
  const auto lock = client::lock_state();
  const auto found = compiled_calls().find(key);
  if (found == compiled_calls().end() || !found->second.at(0).plans.contains(ordinal)) {
    fail(ErrorCode::kNotFound,
         "this process has no plan for the call on device {}; compile the function here", ordinal);
  }
  return found->second;
}

ffi::Error run_on_stream(Stream stream, int32_t ordinal, std::string_view key,
                         ffi::RemainingArgs inputs, ffi::RemainingRets results) {
  const auto buffer = [&](size_t place) -> ffi::AnyBuffer {
    return place < inputs.size() ? *inputs.get<ffi::AnyBuffer>(place)
                                 : **results.get<ffi::AnyBuffer>(place - inputs.size());
  };
  try {
    const ffi::AnyBuffer scratch = buffer(inputs.size() + results.size() - 1);
    Workspace workspace = {};
    if (scratch.element_type() == ffi::DataType::U8) {
      workspace = {scratch.untyped_data(), scratch.size_bytes()};
      std::align(kWorkspaceAlignmentBytes, 0, workspace.data, workspace.size_bytes);
    }
    for (const Product& product : compiled_call(key, ordinal)) {
      Gemm gemm = product.layout;
      for (const auto& [role, place] : product.places) {
        gemm[role].data = buffer(place).untyped_data();
      }
      product.plans.at(ordinal).launch(gemm, workspace, stream);
    }
    return ffi::Error::Success();
  } catch (const std::exception& error) {
    return ffi::Error::Internal(fmt::format("gemmd: {}", error.what()));
  }
}

ffi::Error run_on_cpu(std::string_view key, ffi::RemainingArgs inputs, ffi::RemainingRets results) {
  return run_on_stream(nullptr, 0, key, inputs, results);
}

template <class Binding>
auto with_operands(Binding binding) {
  return std::move(binding).template Attr<std::string_view>("key").RemainingArgs().RemainingRets();
}

XLA_FFI_DEFINE_HANDLER(kCpuHandler, run_on_cpu, with_operands(ffi::Ffi::Bind()));
XLA_FFI_DEFINE_HANDLER(
    kGpuHandler, run_on_stream,
    with_operands(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<Stream>>().Ctx<ffi::DeviceOrdinal>()),
    {ffi::Traits::kCmdBufferCompatible});

Owned capsule_of(XLA_FFI_Handler* handler) {
  return own(PyCapsule_New(reinterpret_cast<void*>(handler), nullptr, nullptr));
}

// Reads (layout, places, beta, plans), and adds all of that to `description`.
Product product_in(Value given, std::string& description) {
  Product product = {given[0].unboxed<Gemm>(), {}, {}};
  product.layout.beta = static_cast<float>(given[2].real());
  description += fmt::format("{} {}\n", to_string(product.layout.problem), product.layout.beta);
  const Value places = given[1];
  for (Py_ssize_t i = 0; i < places.size(); ++i) {
    if (places[i].object() != Py_None) {
      product.places.emplace_back(kRoles.at(i), places[i].integer());
      description += fmt::format("operand {} at {}\n", i, places[i].integer());
    }
  }
  const Value plans = given[3];
  for (Py_ssize_t i = 0; i < plans.size(); ++i) {
    const int64_t ordinal = plans[i][0].integer();
    const auto& plan = plans[i][1].unboxed<LocalPlan>();
    product.plans.emplace(ordinal, plan);
    description += fmt::format("{} {}\n", ordinal, to_string(plan.config()));
  }
  return product;
}

}  // namespace

Owned py_xla_handlers(Value /*args*/) {
  return tuple_of(object_of(GEMMD_JAXLIB_VERSION), capsule_of(kCpuHandler),
                  capsule_of(kGpuHandler));
}

Owned py_xla_keep(Value args) {
  CompiledCall call;
  std::string description;
  for (Py_ssize_t i = 0; i < args.size(); ++i) {
    call.push_back(product_in(args[i], description));
  }
  const std::string key = digest(description);
  {
    const auto lock = client::lock_state();
    compiled_calls().try_emplace(key, call);
  }
  return object_of(key);
}

}  // namespace gemmd::python
