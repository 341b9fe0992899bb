#include "client/python/native/aten_launch.h"

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <unordered_map>

#include "client/lib/process_state.h"
#include "gemmd/error.h"
#include "gemmd/local_plan.h"

namespace gemmd::python {
namespace {

using torch::IValue;
using torch::libtorch;
using torch::Tensor;

constexpr size_t kMaxLaunches = 16384;

struct Input {
  Role role;
  size_t place;  // Among the call's tensors.
};

struct Launch {
  std::vector<uint64_t> signature;
  LocalPlan plan;
  Gemm gemm;  // Without its addresses.
  std::vector<Input> inputs;
  std::optional<size_t> out_place;  // Without it, the result is a new tensor like this:
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  torch::ScalarType dtype;
  int64_t workspace_bytes;
  std::optional<int8_t> gpu;
};

// By their signatures' hashes.
using Launches = std::unordered_map<uint64_t, std::shared_ptr<const Launch>>;

// Guarded by lock_state(), under which no plan may be destroyed. Threads may outlive static
// objects.
Launches& launches() {
  static auto* const launches = new Launches;
  return *launches;
}

std::shared_ptr<const Launch> launch_for(const CallSignature& signature) {
  const auto lock = client::lock_state();
  const auto found = launches().find(signature.hash);
  const bool is_known = found != launches().end() && found->second->signature == signature.words;
  return is_known ? found->second : nullptr;
}

std::vector<int64_t> integers_in(Value tuple) {
  std::vector<int64_t> integers(tuple.size());
  for (Py_ssize_t i = 0; i < std::ssize(integers); ++i) {
    integers[i] = tuple[i].integer();
  }
  return integers;
}

template <class Integer>
std::optional<Integer> optional_in(Value value) {
  return value.object() == Py_None ? std::nullopt
                                   : std::optional(static_cast<Integer>(value.integer()));
}

std::vector<Input> inputs_in(Value places) {
  std::vector<Input> inputs;
  for (Py_ssize_t i = 0; i < places.size(); ++i) {
    if (const auto place = optional_in<size_t>(places[i])) {
      inputs.push_back({kRoles.at(i), *place});
    }
  }
  return inputs;
}

IValue& tensor_at(size_t place, std::span<IValue> arguments) {
  for (IValue& argument : arguments) {
    if (argument.tag == torch::kTensorTag && get(libtorch().is_defined, argument) && place-- == 0) {
      return argument;
    }
  }
  throw std::logic_error("a remembered launch has more tensors than its call");
}

Tensor allocate(const Launch& launch, std::span<const int64_t> shape,
                std::span<const int64_t> steps, torch::ScalarType dtype) {
  const torch::IntArrayRef sizes = {shape.data(), shape.size()};
  const torch::IntArrayRef strides = {steps.data(), steps.size()};
  if (!launch.gpu) {
    return libtorch().empty_on_cpu(sizes, strides, dtype, false);
  }
  return libtorch().empty_on_gpu(sizes, strides, dtype,
                                 torch::Device{torch::kCudaDeviceType, *launch.gpu});
}

// PyTorch's allocator reuses memory in stream order, so the workspace may go before it is used.
void launch_with_workspace(const Launch& launch, const Gemm& gemm, Stream stream) {
  static const torch::ScalarType byte = torch::dtype_named("uint8");
  const int64_t size_bytes = launch.workspace_bytes + int64_t{kWorkspaceAlignmentBytes};
  const Tensor memory = allocate(launch, std::array{size_bytes}, std::array{int64_t{1}}, byte);
  Workspace workspace = {get(libtorch().address, memory.borrow()), static_cast<size_t>(size_bytes)};
  std::align(kWorkspaceAlignmentBytes, 0, workspace.data, workspace.size_bytes);
  launch.plan.launch(gemm, workspace, stream);
}

// A launch that fails has written nothing, and Python counts the reason when it fails there too.
bool try_launch(const Launch& launch, std::span<IValue> arguments, const IValue& out) {
  Gemm gemm = launch.gemm;
  gemm.out.data = get(libtorch().address_to_write, out);
  for (const auto& [role, place] : launch.inputs) {
    gemm[role].data = get(libtorch().address, tensor_at(place, arguments));
    if (gemm[role].data == nullptr) {
      return false;
    }
  }
  Stream stream = nullptr;
  if (launch.gpu && libtorch().current_stream(*launch.gpu, &stream) != 0) {
    return false;
  }
  try {
    if (launch.workspace_bytes == 0) {
      launch.plan.launch(gemm, {}, stream);
    } else {
      launch_with_workspace(launch, gemm, stream);
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

void replace_arguments(torch::Stack& stack, size_t argument_count, IValue result) {
  for (const IValue& argument : std::span(stack).last(argument_count)) {
    const Tensor dropped(argument.tag == torch::kTensorTag ? argument.payload : nullptr);
  }
  stack.resize(stack.size() - argument_count + 1);
  stack.back() = result;
}

}  // namespace

void remember_launch(const CallSignature& signature, Value description) {
  const Value call = description[1];
  const Value result = description[3];
  Launch launch = {.signature = signature.words,
                   .plan = description[0].unboxed<LocalPlan>(),
                   .gemm = call[0].unboxed<Gemm>(),
                   .inputs = inputs_in(call[1]),
                   .out_place = optional_in<size_t>(description[2]),
                   .sizes = integers_in(result[0]),
                   .strides = integers_in(result[1]),
                   .dtype = torch::dtype_named(std::string(result[2].text())),
                   .workspace_bytes = description[4].integer(),
                   .gpu = optional_in<int8_t>(description[5])};
  launch.gemm.alpha = static_cast<float>(call[2].real());
  launch.gemm.beta = static_cast<float>(call[3].real());
  if (launch.gpu && libtorch().empty_on_gpu == nullptr) {
    return;
  }
  std::shared_ptr<const Launch> replaced = std::make_shared<Launch>(std::move(launch));
  Launches forgotten;
  const auto lock = client::lock_state();
  if (launches().size() >= kMaxLaunches) {
    forgotten.swap(launches());
  }
  launches()[signature.hash].swap(replaced);
}

void forget_launches() {
  Launches forgotten;
  const auto lock = client::lock_state();
  forgotten.swap(launches());
}

bool repeat_launch(const CallSignature& signature, size_t argument_count, torch::Stack& stack) {
  const std::shared_ptr<const Launch> launch = launch_for(signature);
  if (!launch || (launch->plan.is_outdated() && !libtorch().is_deterministic(libtorch().context))) {
    return false;
  }
  const std::span arguments = std::span(stack).last(argument_count);
  if (launch->out_place) {
    IValue& out = tensor_at(*launch->out_place, arguments);
    if (!try_launch(*launch, arguments, out)) {
      return false;
    }
    replace_arguments(stack, argument_count, std::exchange(out, IValue{}));
    return true;
  }
  Tensor out = allocate(*launch, launch->sizes, launch->strides, launch->dtype);
  if (!try_launch(*launch, arguments, out.borrow())) {
    return false;
  }
  replace_arguments(stack, argument_count, out.release());
  return true;
}

}  // namespace gemmd::python
