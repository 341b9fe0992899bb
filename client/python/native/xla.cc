#include "client/python/native/xla.h"

#include <xla/ffi/api/ffi.h>

#include <map>
#include <string>

#include "client/lib/process_state.h"
#include "gemmd/local_plan.h"
#include "kernels/core/digest.h"
#include "kernels/core/fail.h"

namespace gemmd::python {
namespace {

namespace ffi = xla::ffi;

// What a compiled call runs. Its plans never change, so a command buffer may replay its launches.
struct CompiledCall {
  Gemm layout;
  std::map<int64_t, LocalPlan> plans;  // By the device's ordinal.
};

// XLA does not say when an executable goes, so they stay. Guarded by lock_state().
std::map<std::string, CompiledCall, std::less<>>& compiled_calls() {
  static auto* const calls = new std::map<std::string, CompiledCall, std::less<>>;
  return *calls;
}

const CompiledCall& compiled_call(std::string_view key, int32_t ordinal) {
  const auto lock = client::lock_state();
  const auto found = compiled_calls().find(key);
  if (found == compiled_calls().end() || !found->second.plans.contains(ordinal)) {
    fail(ErrorCode::kNotFound,
         "this process has no plan for the call on device {}; compile the function here", ordinal);
  }
  return found->second;
}

ffi::Error run_on_stream(Stream stream, int32_t ordinal, std::string_view key,
                         ffi::RemainingArgs inputs, ffi::RemainingRets results) {
  try {
    const CompiledCall& call = compiled_call(key, ordinal);
    Gemm gemm = call.layout;
    constexpr std::array kInputs = {Role::kA, Role::kB, Role::kBias};
    for (size_t i = 0; i < inputs.size(); ++i) {
      gemm[kInputs.at(i)].data = inputs.get<ffi::AnyBuffer>(i)->untyped_data();
    }
    constexpr std::array kOutputs = {Role::kOut, Role::kPreActivation};
    Workspace workspace = {};
    for (size_t i = 0; i < results.size(); ++i) {
      const ffi::AnyBuffer result = **results.get<ffi::AnyBuffer>(i);
      if (result.element_type() == ffi::DataType::U8) {
        workspace = {result.untyped_data(), result.size_bytes()};
        std::align(kWorkspaceAlignmentBytes, 0, workspace.data, workspace.size_bytes);
      } else {
        gemm[kOutputs.at(i)].data = result.untyped_data();
      }
    }
    call.plans.at(ordinal).launch(gemm, workspace, stream);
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

}  // namespace

Owned py_xla_handlers(Value /*args*/) {
  return tuple_of(object_of(GEMMD_JAXLIB_VERSION), capsule_of(kCpuHandler),
                  capsule_of(kGpuHandler));
}

Owned py_xla_keep(Value args) {
  CompiledCall call = {args[0].unboxed<Gemm>(), {}};
  std::string description = to_string(call.layout.problem);
  const Value plans = args[1];
  for (Py_ssize_t i = 0; i < plans.size(); ++i) {
    const int64_t ordinal = plans[i][0].integer();
    const auto& plan = plans[i][1].unboxed<LocalPlan>();
    call.plans.emplace(ordinal, plan);
    description += fmt::format("\n{} {}", ordinal, to_string(plan.config()));
  }
  const std::string key = digest(description);
  {
    const auto lock = client::lock_state();
    compiled_calls().try_emplace(key, call);
  }
  return object_of(key);
}

}  // namespace gemmd::python
