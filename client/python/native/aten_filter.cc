#include "client/python/native/aten_filter.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "client/python/native/aten_launch.h"
#include "client/python/native/libtorch.h"
#include "gemmd/problem.h"

namespace gemmd::python {
namespace {

using torch::IValue;
using torch::KernelFunction;
using torch::libtorch;
using torch::Stack;

struct Filter {
  size_t argument_count = 0;
  KernelFunction original;
  KernelFunction in_python;
};

// Reasons to pass a call on are numbered. Those after kNamed are Python's to give.
constexpr size_t kNoReason = 0;  // Its count is that of the calls which the filters launch.
constexpr size_t kNamed = 1;
constexpr size_t kMaxReasons = 1024;
constexpr size_t kMaxDTypes = 128;
constexpr size_t kMaxFilters = 96;
constexpr size_t kMaxRefusals = 16384;
constexpr size_t kUsualSignatureWords = 64;

struct State {
  std::array<Filter, kMaxFilters> filters;
  std::array<size_t, kMaxDTypes> reason_by_dtype = {};
  // Each is a call's hash plus its reason. A collision only passes one more call on.
  std::array<std::atomic<uint64_t>, kMaxRefusals> refusals = {};
  std::array<std::atomic<uint64_t>, kMaxReasons> counts = {};
};

State& state() {
  static State state;
  return state;
}

// Tells which call this thread's Python kernel serves. A signal's handler may nest another in it.
class InPython {
 public:
  explicit InPython(const CallSignature& signature)
      : outer_(std::exchange(current(), &signature)) {}
  InPython(const InPython&) = delete;
  InPython& operator=(const InPython&) = delete;
  ~InPython() { current() = outer_; }

  // Null if the kernel was not called by a filter.
  static const CallSignature*& current() {
    thread_local const CallSignature* signature = nullptr;
    return signature;
  }

 private:
  const CallSignature* outer_;
};

std::atomic<uint64_t>& refusal_for(uint64_t hash) {
  return state().refusals[hash / kMaxReasons % kMaxRefusals];
}

// Its hash is a multiple of kMaxReasons.
CallSignature signature_of(size_t slot, std::span<const IValue> arguments) {
  const torch::Libtorch& read = libtorch();
  CallSignature signature;
  signature.words.reserve(kUsualSignatureWords);
  const auto add = [&](uint64_t word) {
    signature.words.push_back(word);
    signature.hash = (signature.hash + word + 1) * 0x9e3779b97f4a7c15;
    signature.hash ^= signature.hash >> 32;
  };
  add(slot);
  add(torch::gpu_matmul_precision());
  for (const IValue& argument : arguments) {
    const bool is_tensor = argument.tag == torch::kTensorTag && get(read.is_defined, argument);
    add(argument.tag);
    add(is_tensor ? 0 : reinterpret_cast<uintptr_t>(argument.payload));
    if (is_tensor) {
      const auto rank = static_cast<size_t>(get(read.rank, argument));
      add(rank);
      add(get(read.dtype, argument));
      add(get(read.device_index, argument));
      add(reinterpret_cast<uintptr_t>(get(read.address, argument)) % kMaxAlignmentBytes);
      for (const int64_t* values : {get(read.sizes, argument), get(read.strides, argument)}) {
        std::ranges::for_each(std::span(values, values == nullptr ? 0 : rank), add);
      }
    }
  }
  signature.hash -= signature.hash % kMaxReasons;
  return signature;
}

size_t reason_by_kind(std::span<const IValue> arguments) {
  for (const IValue& argument : arguments) {
    if (argument.tag == torch::kTensorTag && libtorch().has_names(argument.payload)) {
      return kNamed;
    }
  }
  return state().reason_by_dtype.at(get(libtorch().dtype, arguments[0]));
}

size_t remembered_reason(const CallSignature& signature) {
  const uint64_t reason =
      refusal_for(signature.hash).load(std::memory_order_relaxed) - signature.hash;
  return reason < kMaxReasons ? reason : kNoReason;
}

void count(size_t reason) { state().counts[reason].fetch_add(1, std::memory_order_relaxed); }

void run_filter(size_t slot, const void* op, uint64_t keys, Stack* stack) {
  const Filter& filter = state().filters[slot];
  const auto run = [&](const KernelFunction& kernel) {
    kernel.boxed(kernel.functor, op, keys, stack);
  };
  const auto pass_on = [&](size_t reason) {
    run(filter.original);
    count(reason);  // A plain mistake has thrown by now.
  };
  const std::span arguments = std::span(*stack).last(filter.argument_count);
  if (const size_t reason = reason_by_kind(arguments)) {
    pass_on(reason);
    return;
  }
  const CallSignature signature = signature_of(slot, arguments);
  if (const size_t reason = remembered_reason(signature)) {
    pass_on(reason);
  } else if (repeat_launch(signature, filter.argument_count, *stack)) {
    count(kNoReason);
  } else {
    const InPython serving(signature);
    run(filter.in_python);
  }
}

// A functor would need PyTorch's reference counts, so each filter has a function of its own.
template <size_t... kSlots>
constexpr auto functions_for(std::index_sequence<kSlots...> /*slots*/) {
  return std::array<torch::BoxedFunction*, sizeof...(kSlots)>{
      [](void* /*functor*/, const void* op, uint64_t keys, Stack* stack) {
        run_filter(kSlots, op, keys, stack);
      }...};
}
constexpr auto kFunctions = functions_for(std::make_index_sequence<kMaxFilters>());

// pybind11 keeps the address of the C++ object right after Python's header.
void* wrapped_by(Value wrapper) { return *reinterpret_cast<void**>(wrapper.object() + 1); }

}  // namespace

Owned py_open_filters(Value args) {
  torch::open_libtorch(std::string(args[0].text()));
  for (Py_ssize_t i = 0; i < args[1].size(); ++i) {
    const auto dtype = static_cast<uint8_t>(torch::dtype_named(std::string(args[1][i].text())));
    state().reason_by_dtype.at(dtype) = kNamed + 1 + i;
  }
  return object_of(kMaxReasons);
}

Owned py_add_filter(Value args) {
  const auto slot = static_cast<size_t>(args[0].integer());
  const std::string name(args[2].text());
  // A SafeKernelFunction starts with its KernelFunction.
  state().filters.at(slot) = {.argument_count = static_cast<size_t>(args[3].integer()),
                              .original = *static_cast<KernelFunction*>(wrapped_by(args[4])),
                              .in_python = *static_cast<KernelFunction*>(wrapped_by(args[5]))};
  KernelFunction kernel = {.boxed = kFunctions[slot]};
  void* no_schema = nullptr;
  torch::CppFunction function = {};
  libtorch().construct(&function, &kernel, std::nullopt, &no_schema);
  const std::unique_ptr<torch::CppFunction, void (*)(torch::CppFunction*)> owner(
      &function, libtorch().destroy);
  libtorch().impl(wrapped_by(args[1]), name.c_str(), &function, 0);
  return none();
}

Owned py_remember_refusal(Value args) {
  if (const CallSignature* signature = InPython::current()) {
    refusal_for(signature->hash) = signature->hash + args[0].integer();
  }
  return none();
}

Owned py_remember_launch(Value args) {
  if (const CallSignature* signature = InPython::current()) {
    remember_launch(*signature, args);
  }
  return none();
}

Owned py_forget_refusals(Value /*args*/) {
  for (std::atomic<uint64_t>& refusal : state().refusals) {
    refusal.store(0, std::memory_order_relaxed);
  }
  return none();
}

Owned py_forget_launches(Value /*args*/) {
  forget_launches();
  return none();
}

Owned py_take_filter_count(Value args) {
  return object_of(state().counts.at(args[0].integer()).exchange(0));
}

}  // namespace gemmd::python
