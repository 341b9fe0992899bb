#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// What the filters use of PyTorch. The classes have the layouts of PyTorch's of the same names, in
// the releases that filters.py lists. Its stable C API cannot pass a Scalar or reach a replaced
// kernel, and gemmd is built without PyTorch.
namespace gemmd::python::torch {

// Copying or destroying one leaves the tensor's reference count as it is.
struct IValue {
  void* payload;  // For a tensor it is the at::Tensor, which is a pointer to its TensorImpl.
  uint32_t tag;
};
constexpr uint32_t kTensorTag = 1;
using Stack = std::vector<IValue>;
using BoxedFunction = void(void* functor, const void* op, uint64_t keys, Stack* stack);

struct KernelFunction {
  void* functor = nullptr;
  BoxedFunction* boxed = nullptr;
  void* unboxed_and_tokens[3] = {};
};

struct CppFunction {
  alignas(std::max_align_t) std::byte room[512];  // Only PyTorch's code reads it.
};

// Owns one reference.
class Tensor {
 public:
  explicit Tensor(void* impl = nullptr) : impl_(impl) {}
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;
  ~Tensor();

  IValue borrow() const { return {impl_, kTensorTag}; }
  IValue release() { return {std::exchange(impl_, nullptr), kTensorTag}; }

 private:
  void* impl_;
};

struct IntArrayRef {
  const int64_t* data;
  size_t size;
};
using ScalarType = int8_t;

struct Device {
  int8_t type;
  int8_t index;
};
constexpr int8_t kCudaDeviceType = 1;

template <class T>
using Getter = int32_t(const void* tensor, T* value);

// It is 0 if PyTorch fails.
template <class T>
T get(Getter<T>* getter, const IValue& tensor) {
  T value = {};
  getter(&tensor.payload, &value);
  return value;
}

struct Libtorch {
  void* library;
  bool (*has_names)(const void* tensor_impl);
  Getter<bool>* is_defined;
  Getter<int32_t>* dtype;
  Getter<int32_t>* device_index;
  Getter<int64_t>* rank;
  Getter<const int64_t*>* sizes;
  Getter<const int64_t*>* strides;
  Getter<void*>* address;
  Getter<void*>* address_to_write;  // A lazy clone gets memory of its own first.
  int32_t (*delete_tensor)(void** from_new);
  Tensor (*empty_on_cpu)(IntArrayRef sizes, IntArrayRef strides, ScalarType, bool is_pinned);

  const void* context;
  bool (*is_deterministic)(const void* context);
  int (*float32_precision)(const void* context, int backend, int op);

  void (*construct)(CppFunction*, KernelFunction*, std::optional<void*> signature, void** schema);
  void (*destroy)(CppFunction*);
  void (*impl)(void* library, const char* name, CppFunction*, int verifies_only);

  // These are null unless PyTorch was built for CUDA.
  Tensor (*empty_on_gpu)(IntArrayRef sizes, IntArrayRef strides, ScalarType, std::optional<Device>);
  int32_t (*current_stream)(int32_t gpu, void** stream);
};

// `folder` has the libraries, which PyTorch has loaded. This comes before any use of the rest.
void open_libtorch(const std::string& folder);
const Libtorch& libtorch();

ScalarType dtype_named(const std::string& name);

// The setting that says whether a GPU's products of float32 may use TF32.
int gpu_matmul_precision();

}  // namespace gemmd::python::torch
